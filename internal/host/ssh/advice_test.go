package ssh

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func wantAdvice(t *testing.T, err error, words advice.Words) {
	t.Helper()
	wantError(t, err, "host.a")
	words.In(t, err.Error())
}

// runsAgain does what every run does: it takes the lock, and writes.
func runsAgain(t *testing.T, h *Host) {
	t.Helper()
	awaitLock(t, h, time.Minute)
	must(t, h.WriteFile(t.Context(), "/srv/again", strings.NewReader("yes"), host.Access{Mode: 0o600}))
	h.Close()
}

func TestLoginThatHangs(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	machine, socket := lab.Hosts[0], t.TempDir()+"/agent"
	machine.Sh("sed -i '1i sleep 600' ~ops/.bashrc")
	mute, err := net.Listen("unix", socket)
	must(t, err)
	defer mute.Close()
	withAgent := func(c *Config) { c.Getenv = variables(map[string]string{"SSH_AUTH_SOCK": socket}) }

	// The two waits run out together.
	asksAgent, agentErr := reach(t, lab, "root", withAgent), make(chan error, 1)
	go func() { agentErr <- second(asksAgent.Facts(t.Context())) }()
	wantAdvice(t, second(reach(t, lab, "ops").Facts(t.Context())), advice.Words("check the login scripts of"))
	wantAdvice(t, <-agentErr, advice.Words("check the machine, and the SSH agent"))

	machine.Sh("sed -i 1d ~ops/.bashrc")
	runsAgain(t, reach(t, lab, "ops"))
	must(t, mute.Close())
	runsAgain(t, reach(t, lab, "root", withAgent))
}

func TestShellThatIsEnded(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	h := reach(t, lab, "root")
	must(t, second(h.Lock(t.Context(), "me")))
	// This is how the lock's watchdog ends it.
	wantAdvice(t, second(h.query(t.Context(), "eval", "kill -9 $$")), advice.Words("the session on the machine ended"))
	runsAgain(t, reach(t, lab, "root"))
}
