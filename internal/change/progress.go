package change

import (
	"cmp"
	"context"
	"io"
	"sync"
	"time"
)

// Progress describes work that is under way. Total is zero where there is no
// amount to count, or it is unknown.
type Progress struct {
	Text        string
	Done, Total int64
	// Warning is set, in place of the other fields, by Warn.
	Warning string
}

type progressKey struct{}

// WithProgress returns a context whose Report calls go to listen.
func WithProgress(ctx context.Context, listen func(Progress)) context.Context {
	return context.WithValue(ctx, progressKey{}, listen)
}

// Report tells the operator what a long step is doing. It is cheap enough to
// call for each buffer of a transfer.
func Report(ctx context.Context, p Progress) {
	if listen, ok := ctx.Value(progressKey{}).(func(Progress)); ok {
		listen(p)
	}
}

// Warn tells the operator something before the run's first change. A Note is shown only at the end.
func Warn(ctx context.Context, text string) { Report(ctx, Progress{Warning: text}) }

// Sleep waits for d, or returns the context's error.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Poll calls try until it is done, and returns its last error. When the timeout
// passes first, that error is the reason that try gave for not being done.
func Poll(ctx context.Context, timeout time.Duration, try func() (done bool, err error)) error {
	return poll(ctx, timeout, 250*time.Millisecond, try)
}

// PollOften is Poll for a cheap question whose answer holds up a roll.
func PollOften(ctx context.Context, timeout time.Duration, try func() (done bool, err error)) error {
	return poll(ctx, timeout, 25*time.Millisecond, try)
}

func poll(ctx context.Context, timeout, longest time.Duration, try func() (done bool, err error)) error {
	deadline := time.Now().Add(timeout)
	for pause := 10 * time.Millisecond; ; pause = min(pause*5/4, longest) {
		done, err := try()
		if done {
			return err
		}
		if ctx.Err() == nil && time.Now().After(deadline) {
			return cmp.Or(err, context.DeadlineExceeded)
		}
		if err := Sleep(ctx, pause); err != nil {
			return err
		}
	}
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
