package test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/etcdform/etcdform/test/rig"
)

// A runningMember is a member's process, on this machine or on a host.
type runningMember struct {
	pid  int
	args []string
}

var nameFlag = regexp.MustCompile(`\x00--name=([^\x00]+)`)

// running maps the names of the members that run to their processes.
func (c liveCluster) running() map[string]runningMember {
	all := map[string]runningMember{}
	note := func(pid, commandLine string) {
		if found := nameFlag.FindStringSubmatch(commandLine); found != nil {
			number, _ := strconv.Atoi(pid) // the names in /proc are numbers
			all[found[1]] = runningMember{number, strings.Split(commandLine, "\x00")}
		}
	}
	if c.lab == nil {
		for _, pid := range processesUnder(c.root) {
			note(pid, commandLine(pid))
		}
		return all
	}
	for _, h := range c.lab.Hosts {
		for _, comm := range strings.Fields(h.Sh(processesScript)) {
			dir := filepath.Dir(comm)
			note(filepath.Base(dir), h.Sh("cat "+dir+"/cmdline 2>/dev/null || true"))
		}
	}
	return all
}

// commandLine is empty for a process that has ended.
func commandLine(pid string) string {
	text, _ := os.ReadFile(filepath.Join("/proc", pid, "cmdline"))
	return string(text)
}

// runningWith is running for the members that were started with a flag.
func (c liveCluster) runningWith(flag string) map[string]runningMember {
	all := c.running()
	maps.DeleteFunc(all, func(_ string, m runningMember) bool { return !slices.Contains(m.args, flag) })
	return all
}

// restartedSince counts the members that no longer have the process that they had.
func (c liveCluster) restartedSince(before map[string]runningMember) (n int) {
	now := c.running()
	for name, m := range before {
		if now[name].pid != m.pid {
			n++
		}
	}
	return n
}

// killMember ends a member abruptly, and nothing starts it again.
func (c liveCluster) killMember(m member) {
	c.t.Helper()
	process, runs := c.running()[m.name]
	equal(c.t, m.name+" runs", runs, true)
	if c.lab == nil {
		must(c.t, syscall.Kill(process.pid, syscall.SIGKILL))
	} else {
		m.host.Sh("systemctl kill --signal=KILL " + m.unit() + "; systemctl stop " + m.unit())
	}
	rig.Eventually(c.t, patience, m.name+" to end", func() error { return unless(c.running()[m.name].pid == 0, "it runs") })
}

// dataFiles matches a pattern in the data directories, and returns paths of this machine.
func (c liveCluster) dataFiles(pattern string) (paths []string) {
	c.t.Helper()
	roots := []string{c.root}
	if c.lab != nil {
		for _, h := range c.lab.Hosts {
			roots = append(roots, h.Root)
		}
	}
	for _, root := range roots {
		found, err := filepath.Glob(filepath.Join(root, "var/lib/etcd", pattern))
		must(c.t, err)
		paths = append(paths, found...)
	}
	return paths
}

// erase leaves no trace of the cluster.
func (c liveCluster) erase() {
	c.t.Helper()
	if c.lab != nil {
		startOver(c.operator, c.lab)
		return
	}
	killUnder(c.t, c.root)
	must(c.t, errors.Join(os.RemoveAll(c.root), os.RemoveAll(filepath.Join(c.dir, ".etcdform"))))
}
