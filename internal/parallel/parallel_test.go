package parallel

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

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
