package flags

import (
	"slices"

	"github.com/coreos/go-semver/semver"
)

// Two of etcd's three checks for corruption raise the CORRUPT alarm when members differ. The third, at a member's start,
// is left off: it stops whichever member starts, so one damaged member would keep the sound ones down.
const (
	fullHashTime    = "corrupt_check_time"
	compactHashGate = "CompactHashCheck"
	// fullHashPeriod is long because each member applies no write while it hashes its whole database.
	fullHashPeriod = "24h"
	// soundCompactHash is the first release whose check raises no false alarm after a crash during a compaction.
	soundCompactHash = v35 + 9
)

// fullHashPeriodOf is empty if neither name of the setting is set.
func (s Settings) fullHashPeriodOf() string {
	old, _ := predecessor(fullHashTime)
	name, _ := s.firstSet(fullHashTime, old.name)
	return s.Text(name)
}

// WithCorruptionChecks turns on, under the names that etcd v has, each check that s does not mention. existing has the settings
// of members that have data. If there are any, a check is added only where one of them has it, since a new one would restart them.
func (s Settings) WithCorruptionChecks(v semver.Version, existing []Settings) Settings {
	inherits := func(has func(Settings) bool) bool { return len(existing) == 0 || slices.ContainsFunc(existing, has) }
	r := releaseOf(v)
	if s.fullHashPeriodOf() == "" && inherits(func(e Settings) bool { return e.fullHashPeriodOf() == fullHashPeriod }) {
		name := fullHashTime
		if old, _ := predecessor(name); r < v36 {
			name = old.name
		}
		s = s.With(name, fullHashPeriod)
	}
	old, _ := predecessor(compactHashGate)
	switch {
	case s.mentions(old) || r < soundCompactHash || !inherits(Settings.checksCompactions):
		return s
	case r < v36:
		return s.With(old.name, "true")
	}
	values := s.gates()
	values[compactHashGate] = "true"
	return s.put("feature_gates", value{values.String(), s.Range("feature_gates")})
}

func (s Settings) checksCompactions() bool {
	_, on := s.gateOn(compactHashGate)
	return on
}

// ChecksCorruption reports whether the members compare their keys by themselves.
func (s Settings) ChecksCorruption() bool {
	period := s.fullHashPeriodOf()
	return s.checksCompactions() || (period != "" && period != row(fullHashTime).def)
}

// MentionsCorruptionChecks reports whether s turns one of those checks on or off.
func (s Settings) MentionsCorruptionChecks() bool {
	old, _ := predecessor(compactHashGate)
	return s.fullHashPeriodOf() != "" || s.mentions(old)
}

// CorruptionChecksFor returns the lines of HCL that turn the checks on for etcd v, and in all later versions.
func CorruptionChecksFor(v semver.Version) []string {
	lines := []string{fullHashTime + ` = "` + fullHashPeriod + `"`}
	if releaseOf(v) >= soundCompactHash {
		lines = append(lines, `feature_gates = "`+compactHashGate+`=true"`)
	}
	return lines
}
