package test

import (
	"regexp"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/test/rig"
)

var (
	otherMinor    = regexp.MustCompile(`Keep a (3\.\d) release|grade every member to (3\.\d) first`)
	awaitMembers  = regexp.MustCompile(`then apply again|[Bb]ring (it|them) back`)
	resumeCommand = regexp.MustCompile(`(?m)^ +etcdform member resume --name (\S+)$`)
)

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
		case resumeCommand.MatchString(text):
			w.note("advice: resume", "")
			w.tryCommand(w.operator, "member resume", "--name", resumeCommand.FindStringSubmatch(text)[1])
			// A resume that has to wait for another member is finished by the next apply.
		case r.code == 0:
			return
		case w.editAsTold(r):
		case minor != nil:
			at := slices.IndexFunc(walkVersions, func(v string) bool { return strings.HasPrefix(v, minor[1]+minor[2]) })
			w.files.version = walkVersions[at]
			w.note("advice: another version", "%s", w.files.version)
		case strings.Contains(text, "If it stays so"), awaitMembers.MatchString(text) && !strings.Contains(text, "run this as root") && r.toReplace() == "":
			// After a long partition, TCP may wait many seconds before it tries a connection again.
			rig.Eventually(w.t, patience, "the healed cluster to serve by itself", func() error { return unless(w.allServe(), "a voter does not") })
			w.note("advice: apply again", "")
		case r.toReplace() != "":
			w.note("advice: replace a damaged member", "")
			w.editAsTold(w.tryCommand(w.operator, "member replace", "--name", r.toReplace()))
		case r.runAsTold(w.lab.Hosts):
			w.note("advice: move the data", "")
		default:
			r.fail("a dead end: nothing is broken any more, and there is no advice to follow")
		}
	}
	w.t.Fatalf("a wedge: %d runs did not converge", mostRuns)
}
