package planner

import (
	"strings"
	"testing"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
)

func TestVersionsCheck(t *testing.T) {
	for _, c := range []struct {
		name, members, cluster, to string
		incomplete                 bool
		refusal                    string
		allowed                    bool
		target                     string
	}{
		{name: "nothing known", to: "3.7.4"},
		{name: "a lower patch", members: "3.6.17", cluster: "3.6.0", to: "3.6.1"},
		{name: "the next minor", members: "3.5.36 3.5.32", cluster: "3.5.0", to: "3.6.17"},
		{name: "a skipped minor", members: "3.4.23", cluster: "3.4.0", to: "3.6.17", refusal: "to 3.5 first"},
		{name: "the next minor while mixed", members: "3.5.36 3.4.23", cluster: "3.4.0", to: "3.6.17", refusal: "skips a minor"},
		{name: "back while mixed", members: "3.6.17 3.5.36", cluster: "3.5.0", to: "3.5.36"},
		{name: "back before the cluster has followed", members: "3.6.17 3.6.17", cluster: "3.5.0", to: "3.5.36", refusal: "downgrade"},
		{name: "back while an old member is down", members: "3.6.17 3.6.17", incomplete: true, cluster: "3.5.0", to: "3.5.36"},
		{name: "back with every member stopped", members: "3.6.17", to: "3.5.36", refusal: "downgrade"},
		{name: "below the floor of 3.6", members: "3.5.36 3.5.31", cluster: "3.5.0", to: "3.6.17", refusal: "3.5.32"},
		{name: "below the floor of 3.7", members: "3.6.10", cluster: "3.6.0", to: "3.7.4", refusal: "3.6.11"},
		{name: "a downgrade", members: "3.7.4", cluster: "3.7.0", to: "3.6.17", allowed: true},
		{name: "one that was enabled by hand", members: "3.6.17", cluster: "3.5.0", target: "3.5.0", to: "3.5.36"},
		{name: "one before the cluster has followed", members: "3.6.17", cluster: "3.6.0", target: "3.5.0", to: "3.5.36"},
		{name: "up again half-way", members: "3.6.17 3.5.36", cluster: "3.5.0", target: "3.5.0", to: "3.6.17"},
		{name: "down two minors", members: "3.7.4", cluster: "3.7.0", to: "3.5.36", allowed: true, refusal: "to 3.6 first"},
		{name: "further down half-way", members: "3.7.4 3.6.17", cluster: "3.6.0", target: "3.6.0", to: "3.5.36", allowed: true, refusal: "to 3.6 first"},
		{name: "down to 3.4", members: "3.5.36", cluster: "3.5.0", to: "3.4.38", allowed: true, refusal: "restore a snapshot"},
		{name: "down to an old patch", members: "3.6.17", cluster: "3.6.0", to: "3.5.21", allowed: true, refusal: "3.5.32 or a later"},
	} {
		t.Run(c.name, func(t *testing.T) {
			v := Versions{Complete: !c.incomplete, MayDowngrade: c.allowed}
			if c.target != "" {
				v.Target = semver.New(c.target)
			}
			for text := range strings.FieldsSeq(c.members) {
				v.Members = append(v.Members, *semver.New(text))
			}
			if c.cluster != "" {
				v.Cluster = semver.New(c.cluster)
			}
			err := v.Check(*semver.New(c.to))
			if (err == nil) != (c.refusal == "") || (err != nil && (change.ClassOf(err) != change.Refused || !strings.Contains(err.Error(), c.refusal))) {
				t.Fatalf("got %v, want a refusal with %q", err, c.refusal)
			}
		})
	}
}
