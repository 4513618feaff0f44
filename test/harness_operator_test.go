package test

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/rig"
)

// runLimit is above the default service_timeout, so that a run that waits it out still reports its own error.
const runLimit = 3 * time.Minute

// An operator runs etcdform in one place, on one directory of configuration.
type operator struct {
	t *testing.T
	// binary and dir are paths in that place.
	binary, dir string
	// root is the value of --root, if there is one.
	root string
	// env is added to the environment of each run.
	env []string
	// crashing is the command that crashAt runs, if not apply.
	crashing []string
	// isReleased is true if binary is an earlier release.
	isReleased bool

	command func(name string, args ...string) *exec.Cmd
	put     func(path string, data []byte)
	// state describes all that a refused run must leave alone.
	state func() string
}

// onHost runs etcdform inside a host, as one of its users.
func onHost(t *testing.T, h *rig.Host, user string) *operator {
	t.Helper()
	o := &operator{
		t:       t,
		binary:  "/srv/bin/etcdform",
		dir:     h.Sh(`dir=$(mktemp -d /srv/config.XXXXXX); chown ` + user + ` "$dir"; echo "$dir"`),
		command: func(name string, args ...string) *exec.Cmd { return h.Command(user, name, args...) },
		put:     func(path string, data []byte) { h.WriteFile(path, data, 0o644) },
		state:   func() string { return hostState(h) },
	}
	if _, err := h.Try("test -x " + o.binary); err != nil {
		h.Install(rig.Etcdform(t), o.binary)
	}
	return o
}

// inLab runs etcdform on the lab's operator machine, with a home and a cache of its own. That machine has this one's
// files, so --root keeps a block without `on` away from them.
func inLab(t *testing.T, lab *rig.Lab) *operator {
	t.Helper()
	o := newLocalOperator(t, lab.Command)
	o.state = func() string {
		var all strings.Builder
		for _, h := range lab.Hosts {
			all.WriteString(h.Name + "\n" + hostState(h) + "\n")
		}
		return all.String()
	}
	return o
}

// onThisMachine runs etcdform with --root, which needs neither root nor a lab. Give members ports from freeMembers.
// They are destroyed when the test ends.
func onThisMachine(t *testing.T) *operator {
	t.Helper()
	o := newLocalOperator(t, exec.Command)
	t.Cleanup(func() {
		if len(processesUnder(o.root)) > 0 {
			// The last configuration may be one that is meant to be refused, so killUnder follows whatever happens.
			o.destroy("--delete-data")
		}
	})
	return o
}

func newLocalOperator(t *testing.T, command func(string, ...string) *exec.Cmd) *operator {
	t.Helper()
	// t.TempDir would put the test's name into messages, where it could pass for a word that the test expects.
	home, err := os.MkdirTemp("", "op")
	must(t, err)
	root := filepath.Join(home, "root")
	t.Cleanup(func() {
		killUnder(t, root)
		must(t, os.RemoveAll(home))
	})
	must(t, os.Chmod(home, 0o755))
	return &operator{
		t:      t,
		binary: rig.Etcdform(t),
		dir:    filepath.Join(home, "config"),
		root:   root,
		command: func(name string, args ...string) *exec.Cmd {
			cmd := command(name, args...)
			cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "XDG_CACHE_HOME=" + home + "/cache"}
			return cmd
		},
		put: func(path string, data []byte) {
			must(t, os.MkdirAll(filepath.Dir(path), 0o755))
			must(t, os.WriteFile(path, data, 0o644))
		},
		state: func() string {
			out, err := exec.Command("bash", "-c", filesScript, "bash", root).Output()
			must(t, err)
			return string(out) + strings.Join(processesUnder(root), " ")
		},
	}
}

// in returns the same operator for use in a subtest.
func (o *operator) in(t *testing.T) *operator {
	sub := *o
	sub.t = t
	return &sub
}

// configure replaces the configuration.
func (o *operator) configure(blocks ...string) *operator {
	o.write("main.hcl", strings.Join(blocks, "\n"))
	return o
}

// write puts a file beside the configuration.
func (o *operator) write(name, content string) {
	o.put(filepath.Join(o.dir, name), []byte(content))
}

func (o *operator) plan(args ...string) *result {
	o.t.Helper()
	return o.run("plan", append(args, "--json")...)
}

func (o *operator) apply(args ...string) *result {
	o.t.Helper()
	return o.run("apply", append(args, "--json")...)
}

func (o *operator) destroy(args ...string) *result {
	o.t.Helper()
	return o.run("destroy", append(args, "--json", "--yes")...)
}

// run runs a command, such as "status" or "snapshot save", on the configuration.
func (o *operator) run(command string, args ...string) *result {
	o.t.Helper()
	return o.start(command, args...).wait()
}

// refuses checks that apply fails with a message that matches every pattern, and changes nothing.
func (o *operator) refuses(patterns ...string) {
	o.t.Helper()
	o.leavesAlone(func() { o.apply().exits(1).says(patterns...) })
}

// converged checks that apply has nothing to do, and does nothing.
func (o *operator) converged() {
	o.t.Helper()
	o.leavesAlone(func() { o.apply().unchanged() })
}

// leavesAlone checks that action touches no installed file and starts or stops no member.
func (o *operator) leavesAlone(action func()) {
	o.t.Helper()
	before := o.state()
	action()
	equal(o.t, "files and processes", o.state(), before)
}

// A process is a run that has not been waited for.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
	done           chan struct{}
	isReleased     bool
}

// start is run without the wait. A signal sent to cmd.Process reaches etcdform unless the operator is onHost.
func (o *operator) start(command string, args ...string) *process {
	o.t.Helper()
	argv := append(strings.Fields(command), o.dir)
	if o.root != "" {
		argv = append(argv, "--root", o.root)
	}
	p := &process{t: o.t, cmd: o.command(o.binary, slices.Concat(argv, args)...), done: make(chan struct{}), isReleased: o.isReleased}
	p.cmd.Env = append(p.cmd.Env, o.env...)
	// A test may watch the outputs through o.command.
	p.cmd.Stdout, p.cmd.Stderr = io.MultiWriter(&p.stdout, cmp.Or(p.cmd.Stdout, io.Discard)), io.MultiWriter(&p.stderr, cmp.Or(p.cmd.Stderr, io.Discard))
	p.cmd.WaitDelay = 5 * time.Second
	must(o.t, p.cmd.Start())
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // wait reports the exit code
	}()
	o.t.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended already
	<-p.done
}

func (p *process) wait() *result {
	p.t.Helper()
	return p.waitUpTo(runLimit)
}

func (p *process) waitUpTo(limit time.Duration) *result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(limit):
		p.kill()
		p.t.Fatalf("%s did not end within %s:\n%s%s", p.cmd, limit, &p.stdout, &p.stderr)
	}
	return &result{
		t:       p.t,
		command: p.cmd.String(),
		code:    p.cmd.ProcessState.ExitCode(),
		stdout:  p.stdout.String(),
		stderr:  p.stderr.String(),

		isReleased: p.isReleased,
	}
}

// filesScript lists what etcdform manages under the root $1. It leaves out what a running etcd writes.
const filesScript = `{
	find "$1"/opt/etcdform "$1"/etc/etcdform "$1"/etc/systemd/system "$1"/usr/local/bin \
		! -type d -printf '%p %m %u %s %T@ %l\n' || true
	find "$1"/var/lib/etcd -mindepth 1 -maxdepth 1 -printf '%p %m %u\n'
} 2>/dev/null | sort`

// processesScript lists a host's members, whoever started them.
const processesScript = `grep -slx etcd /proc/[0-9]*/comm || true`

func hostState(h *rig.Host) string {
	out, err := h.Try(filesScript + "\n" + processesScript)
	if err != nil {
		return "powered off"
	}
	return out
}

// processesUnder returns the IDs of this machine's processes whose program is under root.
func processesUnder(root string) []string {
	var pids []string
	links, _ := filepath.Glob("/proc/[0-9]*/exe") // the pattern is valid
	for _, link := range links {
		if program, err := os.Readlink(link); err == nil && strings.HasPrefix(program, root+"/") {
			pids = append(pids, filepath.Base(filepath.Dir(link)))
		}
	}
	return pids
}

// killUnder ends the members that a test started with --root. They are detached, and would outlive it.
func killUnder(t testing.TB, root string) {
	t.Helper()
	rig.Eventually(t, patience, "the test's members to end", func() error {
		pids := processesUnder(root)
		for _, text := range pids {
			if pid, err := strconv.Atoi(text); err == nil {
				_ = syscall.Kill(pid, syscall.SIGKILL) // the next try tells
			}
		}
		return unless(len(pids) == 0, "still running: %v", pids)
	})
}

// withSudo returns the same operator on a host, who puts sudo before each command.
func (o *operator) withSudo() *operator {
	root := *o
	root.command = func(name string, args ...string) *exec.Cmd {
		return o.command("sudo", append([]string{"-n", name}, args...)...)
	}
	return &root
}
