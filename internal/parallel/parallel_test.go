package parallel

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnAbandonedCallDoesNotHoldUpItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tooLate := errors.New("too late")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, tooLate)
		defer cancel()
		if n, err := Abandonable(ctx, func() (int, error) { return 1, nil }); n != 1 || err != nil {
			t.Errorf("a quick call gives %d, %v", n, err)
		}
		release := make(chan struct{})
		defer close(release)
		if n, err := Abandonable(ctx, func() (int, error) { <-release; return 1, nil }); n != 0 || !errors.Is(err, tooLate) {
			t.Errorf("a call that hangs gives %d, %v", n, err)
		}
	})
}

func TestCallsOverlapAndKeepTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs := map[int]error{2: errors.New("first in the list"), 1: errors.New("first in time")}
		items, began := []int{3, 2, 1}, time.Now()
		results, err := TryMap(items, func(n int) (int, error) {
			time.Sleep(time.Duration(n) * time.Second)
			return 10 * n, errs[n]
		})
		if took := time.Since(began); !slices.Equal(results, []int{30, 20, 10}) || !errors.Is(err, errs[2]) || took != 3*time.Second {
			t.Errorf("got %v and %v after %v", results, err, took)
		}
		if err := Try(items, func(n int) error { return errs[n] }); !errors.Is(err, errs[2]) {
			t.Errorf("got %v", err)
		}
	})
}
