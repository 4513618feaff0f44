package test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

func TestQuickstart(t *testing.T) {
	t.Parallel()
	// The cases share a host: each must leave it as it found it.
	h := rig.NewLab(t, 1).Hosts[0]
	var ms members
	for i := 1; i <= 3; i++ {
		ms = append(ms, member{fmt.Sprint("quickstart", i), "127.0.0.1", 23790 + i, 23800 + i, h})
	}
	for _, c := range []struct {
		name, user, manager string
		hideSystemd         bool
	}{
		{"user with systemd", "guest", "process", false},
		{"user without systemd", "guest", "process", true},
		{"root without systemd", "root", "process", true},
		{"root with systemd", "root", "systemd", false},
	} {
		step(t, c.name, func(t *testing.T) {
			o := onHost(t, h, c.user).configure(example(t, "quickstart"))
			if c.hideSystemd {
				o.command = withoutSystemd(h, c.user)
			}
			o.leavesAlone(func() { o.plan().changed().says(c.manager) })

			o.run("apply").exits(0).says(`127\.0\.0\.1:23791`, "destroy")
			ms.serve(t, "/app/greeting", "hello")
			equal(t, "members", len(memberIDs(t, ms.client(t))), 3)
			equal(t, "runs under systemd", ms[0].pid() != "0", c.manager == "systemd")
			o.converged()

			// Bytes after the end of a program change its digest, as a new build does, and nothing else.
			h.Sh("test -e /srv/bin/rebuilt || { cp " + o.binary + " /srv/bin/rebuilt; echo more >>/srv/bin/rebuilt; }")
			o.binary = "/srv/bin/rebuilt"
			o.converged()

			if c.manager == "systemd" {
				onHost(t, h, "guest").configure(example(t, "quickstart")).refuses("sudo")
			}

			o.destroy("--delete-data").changed()
			equal(t, "members left running", h.Sh(processesScript), "")
			// A lock under /run cannot be removed while it is held.
			equal(t, "files left", h.Sh(`find /opt/etcdform /etc/etcdform /var/lib/etcd/* /var/log/etcdform/* \
				/usr/local/bin/etcd* /etc/systemd/system/{,*/}etcd* -prune 2>/dev/null || true
				find /home/guest/.local/share ! -type d ! -path '*/run/*' 2>/dev/null || true`), "")
		})
	}
}

// withoutSystemd runs programs where /run/systemd/system, the sign that systemd booted the machine, does not exist.
func withoutSystemd(h *rig.Host, user string) func(string, ...string) *exec.Cmd {
	const script = `mount -t tmpfs none /run/systemd && exec setpriv --reuid "$USER" --regid "$USER" --init-groups "$@"`
	return func(name string, args ...string) *exec.Cmd {
		cmd := h.Command("root", "unshare", append([]string{"--mount", "sh", "-c", "cd && " + script, "sh", name}, args...)...)
		cmd.Env = h.Command(user, name).Env
		return cmd
	}
}

func TestExamplesAreValidAndFormatted(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"quickstart", "three-nodes"} {
		o := onThisMachine(t).configure(example(t, name))
		for _, command := range []string{"validate", "fmt"} {
			if out, err := o.command(o.binary, command, o.dir).CombinedOutput(); err != nil {
				t.Fatalf("%s %s: %v\n%s", command, name, err, out)
			}
		}
		formatted, err := os.ReadFile(o.dir + "/main.hcl")
		must(t, err)
		equal(t, name, strings.Split(example(t, name), "\n"), strings.Split(string(formatted), "\n"))
	}
}
