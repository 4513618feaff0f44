package change

import (
	"cmp"
	"context"
	"time"
)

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
