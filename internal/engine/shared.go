package engine

import (
	"slices"
	"sync"
)

// sharedWork holds the latest attempt at each change that blocks share.
type sharedWork struct {
	mu       sync.Mutex
	attempts map[string]*attempt
}

// An attempt's err may be read once ended is closed.
type attempt struct {
	ended chan struct{}
	err   error
}

// do runs work, or waits for the attempt that another block has made. An attempt
// that the caller already knows to have failed does not count, or a retry could
// never succeed.
func (s *sharedWork) do(id string, knownToFail []*attempt, work func() error) (a *attempt, own bool) {
	s.mu.Lock()
	a = s.attempts[id]
	if a != nil && !slices.Contains(knownToFail, a) {
		s.mu.Unlock()
		<-a.ended
		return a, false
	}
	if s.attempts == nil {
		s.attempts = map[string]*attempt{}
	}
	a = &attempt{ended: make(chan struct{})}
	s.attempts[id] = a
	s.mu.Unlock()

	defer close(a.ended)
	a.err = work()
	return a, true
}
