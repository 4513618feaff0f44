package member

import (
	"fmt"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
)

// A dataBug is in the patches of a 3.x release that are below fixedIn.
type dataBug struct {
	minor, fixedIn int64
	// unfit is true where etcd's maintainers advise against the patches for production.
	unfit  bool
	effect string
}

const (
	defragCorrupts = "a defragmentation can corrupt the database"
	defragRaces    = "a defragmentation can corrupt the database while the member receives a snapshot"
	revisionDrops  = "a crash during a compaction can make the revision go back"
	writeIsLost    = "a cluster of one member can lose an acknowledged write in a crash"
)

// dataBugs are from etcd's changelogs, and in the order of their fixes.
var dataBugs = []dataBug{
	{2, 29, true, defragCorrupts},
	{3, 19, true, defragCorrupts},
	{4, 4, true, defragCorrupts},
	{4, 8, true, "with auth on, a restart can leave the members with different data"},
	{4, 21, true, writeIsLost},
	{4, 22, true, "with auth on, a member that recovers from a snapshot can end up with different data"},
	{4, 32, false, revisionDrops},
	{4, 38, false, defragRaces},
	{5, 3, true, "a crash under load can leave the members with different data"},
	{5, 5, true, writeIsLost},
	{5, 6, true, "a crash during a defragmentation can leave the members with different data"},
	{5, 14, false, revisionDrops},
	{5, 17, false, "a transaction can be applied in part"},
	{5, 23, false, defragRaces},
	{6, 5, false, defragRaces},
}

// warnOfDataBugs names a bug of the version that the member is to run, and the first patch with none. A rare bug is
// named only when the version is new to the member, so that the warning is not repeated for ever.
func (m *Instance) warnOfDataBugs(desired semver.Version) change.Notes {
	current := m.Version()
	return warnOfDataBugs(desired, current == nil || *current != desired)
}

func warnOfDataBugs(v semver.Version, isNew bool) (notes change.Notes) {
	if bug, has := DataBugOf(v); has && (isNew || bug.Unfit) {
		notes.Addf(change.Warning, "%s: %s", bug.Fact, bug.Advice)
	}
	return notes
}

// A DataBug is the worst that a version is known to have.
type DataBug struct {
	Fact, Advice string
	// Unfit is true if the version should not be in production.
	Unfit bool
}

// DataBugOf reports whether a version has a known data bug.
func DataBugOf(v semver.Version) (DataBug, bool) {
	var bugs []dataBug
	for _, bug := range dataBugs {
		if v.Major == 3 && v.Minor == bug.minor && v.Patch < bug.fixedIn {
			bugs = append(bugs, bug)
		}
	}
	if len(bugs) == 0 {
		return DataBug{}, false
	}
	advice := fmt.Sprintf("upgrade to 3.%d.%d, or a later 3.%[1]d", v.Minor, bugs[len(bugs)-1].fixedIn)
	return DataBug{Fact: fmt.Sprintf("etcd %s has a known data bug (%s)", v, bugs[0].effect), Advice: advice, Unfit: bugs[0].unfit}, true
}
