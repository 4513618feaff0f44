package test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// patience bounds a wait for something that takes a few seconds on an idle machine.
const patience = time.Minute

// A result is a finished run. Its assertions end the test, because each step builds on the last, and they chain.
type result struct {
	t              *testing.T
	command        string
	code           int
	stdout, stderr string
	// isReleased is true for the output of an earlier release, which has no ids, kinds or codes.
	isReleased bool
}

// A document is the output of plan, apply or destroy with --json.
type document struct {
	Format    int
	Summary   map[string]int
	Resources []struct {
		Address, Status, Error, Code string
		Changes                      []struct{ ID, Kind, Subject, Summary string }
	}
}

func (r *result) fail(format string, args ...any) {
	r.t.Helper()
	r.t.Fatalf("%s\n$ %s\nexit %d\nstdout:\n%s\nstderr:\n%s",
		fmt.Sprintf(format, args...), r.command, r.code, r.stdout, r.stderr)
}

// decode reads stdout, which must be one JSON document and nothing else.
func (r *result) decode(into any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), into); err != nil {
		r.fail("stdout is not one JSON document: %v", err)
	}
}

// document also checks that the summary agrees with the resources.
func (r *result) document() document {
	r.t.Helper()
	var d document
	r.decode(&d)
	if d.Format != 1 {
		r.fail("format is %d, want 1", d.Format)
	}
	counts := map[string]int{"changed": 0, "unchanged": 0, "waiting": 0, "failed": 0, "ignored": 0, "skipped": 0}
	for _, resource := range d.Resources {
		counts[resource.Status]++
		if resource.Status == "failed" && (resource.Error == "" || resource.Code == "" && !r.isReleased) {
			r.fail("%s failed with no error, or no code", resource.Address)
		}
		for _, c := range resource.Changes {
			if !r.isReleased && (c.ID == "" || c.Kind == "" || c.Subject == "") {
				r.fail("%s: %q has no id, kind or subject", resource.Address, c.Summary)
			}
		}
	}
	if diff := cmp.Diff(counts, d.Summary); diff != "" {
		r.fail("the summary disagrees with the resources (-counted +summary):\n%s", diff)
	}
	return d
}

func (r *result) exits(code int) *result {
	r.t.Helper()
	if r.code != code {
		r.fail("want exit %d", code)
	}
	return r
}

// changed checks for a complete success that changed something, including each of addresses.
func (r *result) changed(addresses ...string) *result {
	r.t.Helper()
	d := r.exits(0).document()
	if d.Summary["changed"] == 0 || d.Summary["changed"]+d.Summary["unchanged"] != len(d.Resources) {
		r.fail("want changes, and nothing left undone")
	}
	for _, address := range addresses {
		r.has(address, "changed")
	}
	return r
}

func (r *result) unchanged() {
	r.t.Helper()
	if d := r.exits(0).document(); len(d.Resources) == 0 || d.Summary["unchanged"] != len(d.Resources) {
		r.fail("want every resource unchanged")
	}
}

// has checks one resource's status.
func (r *result) has(address, status string) *result {
	r.t.Helper()
	for _, resource := range r.document().Resources {
		if resource.Address == address && resource.Status == status {
			return r
		}
	}
	r.fail("want %s to be %s", address, status)
	return r
}

// says checks that the output matches each regular expression, in any case.
func (r *result) says(patterns ...string) *result {
	r.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?i)" + pattern).MatchString(r.stdout + r.stderr) {
			r.fail("want the output to match %q", pattern)
		}
	}
	return r
}

// hides checks that text is nowhere in the output.
func (r *result) hides(text string) {
	r.t.Helper()
	if strings.Contains(r.stdout+r.stderr, text) {
		r.fail("the output shows %q", text)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// unless turns a condition into the error that rig.Eventually wants.
func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// step runs one of several checks that share a lab, and ends the test if it fails.
func step(t *testing.T, name string, check func(t *testing.T)) {
	t.Helper()
	if !t.Run(name, check) {
		t.FailNow()
	}
}

// advises checks for a message whose advice the test goes on to follow.
func (r *result) advises(words advice.Words) *result {
	r.t.Helper()
	words.In(r.t, r.text())
	return r
}

// text is the output as a person reads it, without the quoting of JSON.
func (r *result) text() string {
	var texts []string
	for tokens := json.NewDecoder(strings.NewReader(r.stdout)); ; {
		token, err := tokens.Token()
		if errors.Is(err, io.EOF) {
			return strings.Join(append(texts, r.stderr), "\n")
		} else if err != nil {
			return r.stdout + r.stderr
		} else if text, ok := token.(string); ok {
			texts = append(texts, text)
		}
	}
}

// has checks that text matches each regular expression, and lacks that it matches none. Space before = does not count.
func has(t *testing.T, text string, patterns ...string) {
	t.Helper()
	matches(t, text, true, patterns)
}

func lacks(t *testing.T, text string, patterns ...string) {
	t.Helper()
	matches(t, text, false, patterns)
}

func matches(t *testing.T, text string, want bool, patterns []string) {
	t.Helper()
	// Comments and plans are wrapped.
	flat := strings.Join(strings.Fields(strings.ReplaceAll(text, "\n  # ", " ")), " ")
	for _, pattern := range patterns {
		if regexp.MustCompile(pattern).MatchString(flat) != want {
			t.Errorf("want a match of %q to be %t, in:\n%s", pattern, want, text)
		}
	}
}

func readFile(t testing.TB, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(name)
	must(t, err)
	return content
}

// succeeds checks that a program exits with 0, within runLimit.
func succeeds(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &out, &out, 5*time.Second
	must(t, cmd.Start())
	defer time.AfterFunc(runLimit, func() { _ = cmd.Process.Kill() }).Stop()
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &out)
	}
}

// awaitScript repeats a script on a host until it succeeds.
func awaitScript(t testing.TB, h *rig.Host, what, script string) {
	t.Helper()
	rig.Eventually(t, patience, what, func() error {
		_, err := h.Try(script)
		return err
	})
}

// kindsAmong returns the kinds of the cluster's changes in order, and leaves out all but these.
func (r *result) kindsAmong(among ...string) (kinds []string) {
	r.t.Helper()
	for _, resource := range r.document().Resources {
		for _, c := range resource.Changes {
			if resource.Address == mainCluster && slices.Contains(among, c.Kind) {
				kinds = append(kinds, c.Kind)
			}
		}
	}
	return kinds
}
