package host_test

import (
	"errors"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/etcdform/etcdform/internal/host"
)

func TestLockWithoutARootNeedsRoot(t *testing.T) {
	// The thread gives up root's access to files, and ends with the test.
	runtime.LockOSThread()
	const nobody = 65534
	if err := unix.Setfsuid(nobody); err != nil {
		t.Fatal(err)
	}
	lock, err := new(host.Local).Lock(t.Context(), "me")
	if err == nil {
		lock.Release()
	}
	if !errors.Is(err, host.ErrNeedsRoot) {
		t.Errorf("got %v", err)
	}
}
