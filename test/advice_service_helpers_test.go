package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// refusesAdvising is refuses for a message with advice.
func (o *operator) refusesAdvising(words advice.Words) (r *result) {
	o.t.Helper()
	o.leavesAlone(func() { r = o.apply().exits(1).advises(words) })
	return r
}

// appliesAndServes checks that apply succeeds, leaves nothing to do, and that /kept is still there.
func (o *operator) appliesAndServes(ms members) {
	o.t.Helper()
	o.apply().exits(0)
	ms.serve(o.t, "/kept", "yes")
	o.plan().unchanged()
}

// quotedCommand returns the arguments, after the program, of the first command in backquotes that starts so.
func (r *result) quotedCommand(start string) []string {
	r.t.Helper()
	found := regexp.MustCompile("`(" + regexp.QuoteMeta(start) + "[^`]*)`").FindStringSubmatch(r.text())
	if found == nil {
		r.fail("want a command that starts with %q", start)
	}
	return strings.Fields(found[1])[1:]
}

// etcdctlHere runs etcdctl against members on this machine. It tries again, since etcd refuses a change of membership
// until its peers have been connected for some seconds.
func (ms members) etcdctlHere(t *testing.T, args ...string) (output string) {
	t.Helper()
	program := filepath.Join(rig.Etcd(t, rig.V37), "etcdctl")
	rig.Eventually(t, patience, "etcdctl "+strings.Join(args, " "), func() error {
		out, err := exec.CommandContext(t.Context(), program, append(args, "--endpoints="+strings.Join(ms.endpoints(), ","))...).CombinedOutput()
		output = string(out)
		return unless(err == nil, "%v: %s", err, out)
	})
	return output
}

// etcdutlHere runs the etcdutl of a version, with a file in place of the word FILE.
func etcdutlHere(t *testing.T, version, file string, args ...string) {
	t.Helper()
	succeeds(t, exec.Command(filepath.Join(rig.Etcd(t, version), "etcdutl"), withFile(args, file)...))
}

func withFile(args []string, file string) (filled []string) {
	for _, arg := range args {
		if arg == "FILE" {
			arg = file
		}
		filled = append(filled, arg)
	}
	return filled
}

// servicesStopping returns the blocks of all members, with the action stop on those named.
func (ms members) servicesStopping(stopped ...int) string {
	attributes := make([]string, len(ms))
	for _, i := range stopped {
		attributes[i] = set("action", "stop")
	}
	var blocks strings.Builder
	for i := range ms {
		blocks.WriteString(ms.service(i, attributes[i]))
	}
	return blocks.String()
}

// loseDataOf deletes the data of members on this machine that are stopped.
func (o *operator) loseDataOf(ms ...member) {
	o.t.Helper()
	for _, m := range ms {
		must(o.t, os.RemoveAll(filepath.Join(o.root, m.dataDir(), "member")))
	}
}
