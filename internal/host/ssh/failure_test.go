package ssh

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// trigger is an empty reader that acts when it is reached.
type trigger func()

func (f trigger) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func TestFailedWrites(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	machine, ctx, access := lab.Hosts[0], t.Context(), host.Access{Mode: 0o600}
	machine.Sh("mkdir /small; mount -t tmpfs -o size=8m none /small; printf old >/small/file")
	wires := make(chan net.Conn, 8)
	h := reach(t, lab, "ops", func(c *Config) {
		c.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := lab.Dial(ctx, network, address)
			wires <- conn
			return conn, err
		}
	})
	untouched := func() {
		t.Helper()
		rig.Eventually(t, 10*time.Second, "only the old file", func() error {
			if got := machine.Sh("ls -A /small; cat /small/file"); got != "file\nold" {
				return fmt.Errorf("found %.80q", got)
			}
			return nil
		})
	}
	zeros := func(n int) io.Reader { return bytes.NewReader(make([]byte, n)) }

	wantError(t, h.WriteFile(ctx, "/small/file", zeros(20<<20), access), "host.a", "no space left", "free some space")
	untouched()
	machine.Sh("cat /dev/zero >/small/filler || true")
	rewrite := func() error { return h.WriteFile(ctx, "/small/file", strings.NewReader("old"), access) }
	wantAdvice(t, rewrite(), advice.Words("free some space there, then run again"))
	machine.Sh("rm /small/filler")
	untouched()
	must(t, rewrite())

	lock, err := h.Lock(ctx, "me")
	must(t, err)
	cut := trigger(func() { _ = (<-wires).Close() })
	wantAdvice(t, h.WriteFile(ctx, "/small/file", io.MultiReader(zeros(4<<20), cut, zeros(1<<20)), access), advice.Words("the SSH connection was cut"))
	untouched()
	awaitLoss(t, lock)
	awaitLock(t, h, 5*time.Second)

	machine.Sh("touch -d '1 hour ago' /small/.file.etcdform-LEFTOVER")
	must(t, rewrite())
	untouched()
}

func TestSilence(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	h, ctx := reach(t, lab, "ops"), t.Context()
	lock, err := h.Lock(ctx, "me")
	must(t, err)
	must(t, second(h.Stat(ctx, "/")))
	lab.Hosts[0].Silence()
	failsWithin := func(h *Host, limit time.Duration) {
		t.Helper()
		start := time.Now()
		wantError(t, second(h.Stat(ctx, "/absent")), "host.a", "no answer")
		if took := time.Since(start); took > limit {
			t.Errorf("failed after %s, want at most %s", took, limit)
		}
	}
	fresh := reach(t, lab, "ops")
	failsWithin(fresh, 8*time.Second)
	failsWithin(fresh, time.Second)
	failsWithin(h, 14*time.Second)
	failsWithin(h, time.Second)
	wantAdvice(t, second(h.Stat(ctx, "/")), advice.Words("check the machine and the network, then run again"))
	awaitLoss(t, lock)
	rig.Eventually(t, 20*time.Second, "the machine frees the lock", func() error {
		return second(lab.Hosts[0].Try("flock -n /run/etcdform.lock true"))
	})
	lab.Hosts[0].Unsilence()
	runsAgain(t, reach(t, lab, "ops"))
}
