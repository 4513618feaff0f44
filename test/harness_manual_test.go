package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/manual"
	"github.com/etcdform/etcdform/test/rig"
)

// typed runs a script in the operator's directory, where etcdform is the binary under test.
func (o *operator) typed(script string, env ...string) *result {
	o.t.Helper()
	const setUp = `mkdir -p "$1"; cd "$1"; binary=$2 root=$3; etcdform() { (exec -a etcdform "$binary" --root "$root" "$@"); }` + "\n"
	cmd := o.command("timeout", fmt.Sprint(runLimit.Seconds()), "bash", "-ec", setUp+script, "bash", o.dir, o.binary, o.root)
	cmd.Env = append(cmd.Env, env...)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run() // the result has the exit code
	return &result{t: o.t, command: script, code: cmd.ProcessState.ExitCode(), stdout: stdout.String(), stderr: stderr.String()}
}

// typedWithYes is typed with the operator's environment, and the answer yes to every question.
func (o *operator) typedWithYes(script string, env ...string) *result {
	o.t.Helper()
	// ssh does not take its directory from HOME.
	const setUp = `set -o pipefail; exec < <(yes yes 2>/dev/null); ssh() { command ssh -n -F ~/.ssh/config -o UserKnownHostsFile="$HOME/.ssh/known_hosts" "$@"; }`
	return o.typed(setUp+"\n"+script, slices.Concat(o.env, env)...)
}

// follow runs the commands under a heading of the guide to recovery, and returns their output.
func (o *operator) follow(heading string, env ...string) string {
	o.t.Helper()
	r := o.typedWithYes(manual.Guide(o.t, "recovery").Under(heading).Code("sh"), env...).exits(0)
	return r.stdout + r.stderr
}

// A reader does in a lab what the manual says. The hosts 10.0.0.N and 10.0.1.N of the manual are both the lab's.
type reader struct {
	liveCluster
	// places are pairs: a text of the manual, and what stands for it in the test.
	places []string
}

func newReader(t *testing.T, lab *rig.Lab) reader {
	t.Helper()
	// Logins must come from the commands and the files, so the user in ~/.ssh/config has no sudo without a password.
	return reader{liveCluster{operator: overSSH(t, lab, "guest"), lab: lab}, []string{"10.0.0.", "10.77.0.", "10.0.1.", "10.77.0."}}
}

func (r reader) during(t *testing.T) reader {
	r.liveCluster = r.liveCluster.during(t)
	return r
}

// with has more places, which come before the others.
func (r reader) with(places ...string) reader {
	r.places = slices.Concat(places, r.places)
	return r
}

// follows takes each block of code in turn, and returns the output of all commands.
func (r reader) follows(section manual.Page) *result {
	r.t.Helper()
	all := &result{t: r.t, command: section.Name}
	for _, b := range section.Blocks {
		if ran := r.followsBlock(b); ran != nil {
			all.stdout, all.stderr = all.stdout+ran.stdout, all.stderr+ran.stderr
		}
	}
	return all
}

var fileName = regexp.MustCompile(`^# (\S+\.hcl)\n`)

// followsBlock runs commands, makes the edit of a diff, or writes the file that the first line of HCL names.
func (r reader) followsBlock(b manual.Block) *result {
	r.t.Helper()
	text := strings.NewReplacer(r.places...).Replace(b.Text)
	switch name := fileName.FindStringSubmatch(text); {
	case b.Language == "sh":
		return r.typedWithYes(text).exits(0)
	case b.Language == "diff":
		r.edits(text)
	case name != nil:
		r.write(name[1], text)
	case b.Language != "ruby":
		r.t.Fatalf("a reader cannot follow this:\n%s", text)
	}
	return nil
}

// edits makes the edit of a diff, which must fit exactly one place in the files.
func (r reader) edits(diff string) {
	r.t.Helper()
	var before, after string
	for line := range strings.Lines(diff) {
		if line[0] != '+' {
			before += line[1:]
		}
		if line[0] != '-' {
			after += line[1:]
		}
	}
	files, err := filepath.Glob(filepath.Join(r.dir, "*.hcl"))
	must(r.t, err)
	places := 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(r.t, err)
		places += strings.Count(string(text), before)
		r.put(file, []byte(strings.ReplaceAll(string(text), before, after)))
	}
	equal(r.t, "places for the edit\n"+diff, places, 1)
}

// usesTheMirror stands in for GitHub, which a lab cannot reach.
func (r reader) usesTheMirror() {
	r.t.Helper()
	r.edits(" etcd_cluster \"main\" {\n+  " + set("mirror", r.lab.Mirror().URL) + "\n+\n")
}

// members are those that init names, with the login that the tests' clients need.
func (r *reader) members(n int) members {
	ms := membersNamed(r.lab.Hosts[:n], "etcd%d")
	r.tls = ms[0].authority("ca").login(r.t)
	return ms
}
