package host_test

import (
	"errors"
	"fmt"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// giveUpRoot takes root's access to files from the test's thread, which ends with the test.
func giveUpRoot(t *testing.T) {
	t.Helper()
	runtime.LockOSThread()
	const nobody = 65534
	if err := unix.Setfsuid(nobody); err != nil {
		t.Fatal(err)
	}
}

func TestLockWithoutARootNeedsRoot(t *testing.T) {
	giveUpRoot(t)
	lock, err := new(host.Local).Lock(t.Context(), "me")
	if err == nil {
		lock.Release()
	}
	if !errors.Is(err, host.ErrNeedsRoot) {
		t.Errorf("got %v", err)
	}
}

// The command gives a user who is not root a directory by itself, so only the Go API meets this advice.
func TestAdviceForAUserWhoIsNotRoot(t *testing.T) {
	if !rig.Inside() {
		rig.NewLab(t, 1).Hosts[0].RunInside(t)
		return
	}
	locks := func(t *testing.T, h *host.Local) {
		lock, err := h.Lock(t.Context(), "me")
		if err != nil {
			t.Fatal(err)
		}
		lock.Release()
	}
	t.Run("under a directory", func(t *testing.T) {
		giveUpRoot(t)
		_, err := new(host.Local).Lock(t.Context(), "me")
		advice.Words("run as root, or keep everything under a directory").In(t, fmt.Sprint(err))
		locks(t, &host.Local{Layout: host.Layout{Root: "/tmp/trial"}})
	})
	t.Run("as root", func(t *testing.T) { locks(t, new(host.Local)) })
}
