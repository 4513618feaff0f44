package foreign

import (
	"context"
	"os/exec"
	"testing"
	"time"

	"github.com/etcdform/etcdform/internal/host"
)

// An etcdctl or an `etcd --version` can end at any moment of an observation of the host.
func TestAProcessThatEndsWhileItIsRead(t *testing.T) {
	for range 20 {
		life, end := context.WithTimeout(t.Context(), 50*time.Millisecond)
		t.Cleanup(end)
		// The kernel takes a while to free this much memory, and meanwhile shows only a part of the process.
		cmd := exec.CommandContext(life, "dd", "if=/dev/zero", "of=/dev/null", "bs=64M")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		ended := make(chan error, 1)
		go func() { ended <- cmd.Wait() }()
		for last := false; !last; {
			last = len(ended) > 0
			p, err := readProcess(t.Context(), &host.Local{}, cmd.Process.Pid)
			if err != nil || (last && len(p.argv) > 0) {
				t.Fatalf("got the arguments %q and %v", p.argv, err)
			}
		}
	}
}
