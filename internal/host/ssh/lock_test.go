package ssh

import (
	"errors"
	"testing"
	"time"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func TestLockEndsWithItsHolder(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	machine, ctx := lab.Hosts[0], t.Context()
	for _, sh := range []string{"dash", "bash"} {
		machine.Sh("ln -sf " + sh + " /bin/sh")
		h := reach(t, lab, "ops")
		_, err := h.Lock(ctx, "me")
		must(t, err)
		// Neither of these may keep the lock.
		must(t, h.Spawn(ctx, host.Daemon{Argv: []string{"/bin/sleep", "600"}, Log: "/tmp/daemon.log"}))
		go func() { _, _ = h.Run(ctx, "sh", "-c", "touch /tmp/"+sh+"; sleep 600") }()
		rig.Eventually(t, 10*time.Second, "the job starts", func() error { return second(h.Stat(ctx, "/tmp/"+sh)) })
		if _, err := machine.Try("flock -n /run/etcdform.lock true"); err == nil {
			t.Fatalf("under %s, the lock is not held", sh)
		}
		h.Close()
		rig.Eventually(t, 5*time.Second, "the lock and its watchdog end under "+sh, func() error {
			return second(machine.Try("flock -n /run/etcdform.lock true && ! grep -sqzx 28 /proc/[0-9]*/cmdline"))
		})
	}
}

func TestLockIsLostBeforeAnotherGetsIt(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	stuck, next, ctx := reach(t, lab, "ops"), reach(t, lab, "root"), t.Context()
	lock, err := stuck.Lock(ctx, "me")
	must(t, err)
	// The connection lives on, as when the shell hangs on a dead mount.
	hung := make(chan error, 1)
	go func() { hung <- second(stuck.query(ctx, "sleep", "600")) }()
	awaitLock(t, next, 40*time.Second)
	select {
	case <-lock.Lost:
	default:
		t.Fatal("two runs believe that they hold the lock")
	}
	wantAdvice(t, <-hung, advice.Words("the shell on the machine did not answer for"))
	next.Close()
	runsAgain(t, reach(t, lab, "ops"))
}

func TestLockOutlastsItsTimeout(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	lock, err := reach(t, lab, "ops").Lock(t.Context(), "me")
	must(t, err)
	select {
	case <-lock.Lost:
		t.Fatal("an idle holder lost the lock")
	case <-time.After(31 * time.Second):
	}
	if _, err := reach(t, lab, "root").Lock(t.Context(), "another"); !errors.As(err, new(*host.LockedError)) {
		t.Errorf("Lock = %v, want a *LockedError", err)
	}
}

func awaitLoss(t *testing.T, lock *host.Lock) {
	t.Helper()
	select {
	case <-lock.Lost:
	case <-time.After(5 * time.Second):
		t.Error("the lock does not count as lost")
	}
}

func awaitLock(t *testing.T, h *Host, timeout time.Duration) {
	t.Helper()
	rig.Eventually(t, timeout, "the lock is free", func() error { return second(h.Lock(t.Context(), "next")) })
}
