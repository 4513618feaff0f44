package test

import (
	"regexp"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/test/rig"
)

var (
	// hostCommand is how a message gives a command for a host.
	hostCommand = regexp.MustCompile(`run this as root on (\S+),.*:\n +(.*)`)
	otherMinor  = regexp.MustCompile(`Keep a (3\.\d) release|upgrade every member to (3\.\d) first`)
)

// runAsTold runs the first command that a result gives for a host, and reports whether there was one.
func (r *result) runAsTold(hosts []*rig.Host) bool {
	r.t.Helper()
	found := hostCommand.FindStringSubmatch(r.text())
	if found == nil {
		return false
	}
	at := slices.IndexFunc(hosts, func(h *rig.Host) bool { return h.Name == found[1] || h.Address == found[1] })
	if at < 0 {
		r.fail("the command is for the unknown host %s", found[1])
	}
	hosts[at].Sh(found[2])
	return true
}

// moveDataAsTold moves a member's data before the run that is killed, if the plan asks for that.
func (w *walk) moveDataAsTold() {
	if r := w.save().plan(); strings.Contains(r.text(), "data_dir would change") && r.runAsTold(w.lab.Hosts) {
		w.note("advice: move the data", "")
	}
}

// converge applies on healed hosts, and does what each error says. One that it cannot follow is a dead end.
func (w *walk) converge() {
	const mostRuns = 12
	for range mostRuns {
		r := w.try(w.save())
		text := r.text()
		minor := otherMinor.FindStringSubmatch(text)
		switch {
		case r.code == 0:
			return
		case minor != nil:
			at := slices.IndexFunc(walkVersions, func(v string) bool { return strings.HasPrefix(v, minor[1]+minor[2]) })
			w.files.version = walkVersions[at]
			w.note("advice: another version", "%s", w.files.version)
		case !r.runAsTold(w.lab.Hosts):
			r.fail("a dead end: nothing is broken any more, and there is no advice to follow")
		case strings.Contains(text, "data_dir would change"):
			w.note("advice: move the data", "")
		default:
			w.note("advice: replace a damaged member", "")
		}
	}
	w.t.Fatalf("a wedge: %d runs did not converge", mostRuns)
}
