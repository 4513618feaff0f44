package change

import (
	"context"
	"io"
	"sync"
)

// Interruptible returns a reader that fails with the context's cause once ctx has ended.
func Interruptible(ctx context.Context, from io.Reader) io.Reader {
	return Meter{From: from, Count: func(int) error { return context.Cause(ctx) }}
}

// A Meter is a reader that tells Count of each read, and ends with Count's error.
type Meter struct {
	From  io.Reader
	Count func(n int) error
}

func (m Meter) Read(p []byte) (int, error) {
	n, err := m.From.Read(p)
	if err := m.Count(n); err != nil {
		return 0, err
	}
	return n, err
}

// Transfer returns a Count that reports the bytes of one or more concurrent meters as one, until ctx ends.
func Transfer(ctx context.Context, p Progress) func(n int) error {
	var mu sync.Mutex
	return func(n int) error {
		mu.Lock()
		defer mu.Unlock()
		p.Done += int64(n)
		Report(ctx, p)
		return context.Cause(ctx)
	}
}
