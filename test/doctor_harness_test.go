package test

import (
	"slices"
	"strings"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/test/advice"
)

// A checkup is the result of doctor --json.
type checkup struct {
	*result
	operator *operator
	etcdform.DoctorResult
}

func (o *operator) doctor(args ...string) checkup {
	o.t.Helper()
	c := checkup{result: o.run("doctor", append([]string{"--json", "--duration", "1s"}, args...)...), operator: o}
	c.decode(&c.DoctorResult)
	if c.HasErrors() != (c.code == 1) || c.Error != "" {
		c.fail("want a result, and exit 1 only with an error among its findings")
	}
	for _, f := range c.Findings {
		if f.Summary == "" || f.Evidence == "" || !strings.HasPrefix(f.Command, "etcdform ") {
			c.fail("%s lacks its summary, its evidence or its command", f.Code)
		}
	}
	return c
}

// names returns a finding, and checks that those with its code are about exactly these subjects.
func (c checkup) names(code string, severity etcdform.Severity, subjects ...string) finding {
	c.t.Helper()
	found := slices.DeleteFunc(slices.Clone(c.Findings), func(f etcdform.Finding) bool { return f.Code != code })
	if !slices.EqualFunc(found, subjects, func(f etcdform.Finding, subject string) bool { return f.Subject == subject && f.Severity == severity }) {
		c.fail("want a finding %s, as %s, for each of %q", code, severity, subjects)
	}
	return finding{found[0], c.operator}
}

// about is names for a finding that other members may have too.
func (c checkup) about(code, subject string) finding {
	c.t.Helper()
	at := slices.IndexFunc(c.Findings, func(f etcdform.Finding) bool { return f.Code == code && f.Subject == subject })
	if at < 0 {
		c.fail("want a finding %s for %s", code, subject)
	}
	return finding{c.Findings[at], c.operator}
}

func (c checkup) has(code string) bool {
	return slices.ContainsFunc(c.Findings, func(f etcdform.Finding) bool { return f.Code == code })
}

func (c checkup) lacks(code string) {
	c.t.Helper()
	if c.has(code) {
		c.fail("want no finding %s", code)
	}
}

// isQuiet allows for the finding of a cluster on this machine.
func (c checkup) isQuiet() {
	c.t.Helper()
	for _, f := range c.Findings {
		if f.Code != "shared_host" || f.Subject != "this machine" {
			c.fail("want no findings")
		}
	}
}

type finding struct {
	etcdform.Finding
	operator *operator
}

func (f finding) advises(words advice.Words) finding {
	f.operator.t.Helper()
	words.In(f.operator.t, f.Advice)
	return f
}

// follow runs the next command.
func (f finding) follow() *result {
	f.operator.t.Helper()
	return f.operator.typed(f.Command).exits(0)
}
