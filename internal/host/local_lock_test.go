package host_test

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/etcdform/etcdform/internal/host"
)

func TestLockLeavesNothingUnderARoot(t *testing.T) {
	dir := t.TempDir()
	h := &host.Local{Layout: host.Layout{Root: filepath.Join(dir, "new", "root")}}
	lock, err := h.Lock(t.Context(), "me")
	if err != nil {
		t.Fatal(err)
	}
	lock.Release()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestLockExcludesWhileItsFileComesAndGoes(t *testing.T) {
	h := &host.Local{Layout: host.Layout{Root: t.TempDir()}}
	var holders atomic.Int32
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 20 {
				lock, err := h.Lock(t.Context(), "me")
				if errors.As(err, new(*host.LockedError)) {
					continue
				} else if err != nil {
					t.Error(err)
					return
				}
				if holders.Add(1) > 1 {
					t.Error("two holders")
				}
				time.Sleep(time.Millisecond)
				holders.Add(-1)
				lock.Release()
			}
		})
	}
	group.Wait()
}
