package test

import (
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/test/rig"
)

var (
	// hostCommand and ownCommand are how a message gives a command for a host, and one of etcdform's.
	hostCommand = regexp.MustCompile(`run this as root on ([^,\n]+),.*:\n +(.*)`)
	ownCommand  = regexp.MustCompile(`(?m)^ +etcdform .*`)
)

// runAsTold runs the first command that a result gives for a host, and reports whether there was one. Without hosts it
// is for this machine.
func (r *result) runAsTold(hosts []*rig.Host) bool {
	r.t.Helper()
	found := hostCommand.FindStringSubmatch(r.text())
	if found == nil {
		return false
	}
	switch at := slices.IndexFunc(hosts, func(h *rig.Host) bool { return "host."+h.Name == found[1] }); {
	case hosts == nil:
		succeeds(r.t, exec.Command("sh", "-ec", found[2]))
	case at < 0:
		r.fail("the command is for the unknown host %s", found[1])
	default:
		hosts[at].Sh(found[2])
	}
	return true
}

var replaceCommand = regexp.MustCompile(`(?m)^ +etcdform member replace --name (\S+)$`)

// toReplace returns the member that a result says to replace, or "".
func (r *result) toReplace() string {
	if found := replaceCommand.FindStringSubmatch(r.text()); found != nil {
		return found[1]
	}
	return ""
}

// doAsTold runs the command that a result gives for one of the cluster's hosts.
func (c liveCluster) doAsTold(r *result) {
	c.t.Helper()
	var hosts []*rig.Host
	if c.lab != nil {
		hosts = c.lab.Hosts
	}
	if !r.runAsTold(hosts) {
		r.fail("want a command to run on a host")
	}
}

// typeAsTold runs the etcdform commands that a result gives, in the operator's directory, and agrees to any question.
func (o *operator) typeAsTold(r *result) {
	o.t.Helper()
	commands := ownCommand.FindAllString(r.text(), -1)
	if len(commands) == 0 {
		r.fail("want a command of etcdform")
	}
	// A warning and an error may say the same.
	var script strings.Builder
	for i, command := range commands {
		command = strings.TrimSpace(command)
		if commands[i] = command; !slices.Contains(commands[:i], command) {
			fmt.Fprintln(&script, command)
		}
	}
	const setUp = `cd "$1"; binary=$2 root=$3; etcdform() { echo yes | "$binary" --root "$root" "$@"; }` + "\n"
	succeeds(o.t, o.command("bash", "-ec", setUp+script.String(), "bash", o.dir, o.binary, o.root))
}

// released is the same operator with the last release of etcdform.
func (c liveCluster) released() liveCluster {
	old := *c.operator
	old.binary, old.isReleased = rig.Released(c.t, rig.Releases[0]), true
	c.operator = &old
	return c
}

const keptKey = "/kept"

// keeping writes the key that isWell checks.
func (c liveCluster) keeping() liveCluster {
	c.t.Helper()
	c.ctl("put", keptKey, "yes").exits(0)
	return c
}

// isWell checks that apply succeeds, and leaves a healthy cluster with its data and nothing to do.
func (c liveCluster) isWell(args ...string) {
	c.t.Helper()
	c.apply(args...).exits(0)
	c.run("status").exits(0)
	equal(c.t, keptKey, c.value(keptKey), "yes")
	c.apply().unchanged()
}

// votesAfterRestart restarts all members in a lab, and checks that Raft's voters are exactly these.
func (c liveCluster) votesAfterRestart(ms members) {
	c.t.Helper()
	ms.crashAndStart()
	ids := slices.Collect(maps.Values(c.consistsOf(ms)))
	for _, m := range ms {
		m.hasRaftVoters(c.t, ids)
	}
}

// crashAndStart makes the members replay their logs. A clean stop would have each leader wait for a successor.
func (ms members) crashAndStart() {
	for _, m := range ms {
		m.host.Sh("systemctl kill -s KILL " + m.unit() + "; systemctl stop " + m.unit())
	}
	for _, m := range ms {
		m.host.Sh("systemctl start --no-block " + m.unit())
	}
}
