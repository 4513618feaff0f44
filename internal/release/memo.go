package release

import (
	"context"
	"sync"
)

// A memo does a job once for all who ask. A failure is shared by those who
// waited for it and then forgotten, so that a retry is a real one.
type memo[T any] struct {
	mu   sync.Mutex
	jobs map[string]*job[T]
}

type job[T any] struct {
	done  chan struct{}
	value T
	err   error
	// abandoned is true when the caller who ran the job gave up on it.
	abandoned bool
}

func (m *memo[T]) do(ctx context.Context, key string, work func() (T, error)) (T, error) {
	for {
		j, mine := m.claim(key)
		if mine {
			if j.value, j.err = work(); j.err != nil {
				j.abandoned = ctx.Err() != nil
				m.mu.Lock()
				delete(m.jobs, key)
				m.mu.Unlock()
			}
			close(j.done)
			return j.value, j.err
		}
		select {
		case <-j.done:
			if !j.abandoned {
				return j.value, j.err
			}
		case <-ctx.Done():
			var none T
			return none, context.Cause(ctx)
		}
	}
}

func (m *memo[T]) claim(key string) (j *job[T], mine bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if j, ok := m.jobs[key]; ok {
		return j, false
	}
	if m.jobs == nil {
		m.jobs = map[string]*job[T]{}
	}
	m.jobs[key] = &job[T]{done: make(chan struct{})}
	return m.jobs[key], true
}
