package planner

import (
	"slices"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
)

// patchFloor is what upstream's upgrade guides ask of every member before the
// next minor, by the minor that they leave. Before 3.5.32 etcdutl also misses v2
// data that is only in the log.
var patchFloor = map[int64]int64{5: 32, 6: 11}

// Versions are what a member's new version must fit.
type Versions struct {
	// Members are the versions that the cluster's members run or last ran.
	Members []semver.Version
	// Complete is true when Members leaves out no member.
	Complete bool
	// Cluster is the version that the cluster reports, or nil.
	Cluster *semver.Version
	// Target is the target version of an enabled downgrade, or nil.
	Target *semver.Version
	// MayDowngrade is true if the files allow a downgrade.
	MayDowngrade bool
	// Uncoordinated is true for services, whose downgrade etcdform does not carry out.
	Uncoordinated bool
}

// oldestTarget is the oldest minor that etcd's downgrade leads to.
const oldestTarget = 5

// Level is the minor that the cluster's data is at, or is about to be: the
// cluster follows its oldest member, a few seconds late.
func (v Versions) Level() (level semver.Version, known bool) {
	if v.Target != nil {
		return Minor(*v.Target), true
	}
	if len(v.Members) > 0 && (v.Complete || v.Cluster == nil) {
		level, known = Minor(slices.MinFunc(v.Members, semver.Version.Compare)), true
	}
	if v.Cluster != nil && (!known || level.LessThan(*v.Cluster)) {
		level, known = Minor(*v.Cluster), true
	}
	return level, known
}

// Check refuses a version that the cluster cannot take. etcd itself does not: a
// member that skips a minor can crash all the others.
func (v Versions) Check(to semver.Version) error {
	level, known := v.Level()
	switch {
	case !known || Minor(to) == level:
		return nil
	case Minor(to).LessThan(level):
		return v.checkDowngrade(to, level)
	case to.Major != level.Major || to.Minor > level.Minor+1:
		return change.Refuse("cannot go from etcd %d.%d to %s, which skips a minor version: upgrade every member to %d.%d first",
			level.Major, level.Minor, to, level.Major, level.Minor+1)
	}
	floor := semver.Version{Major: level.Major, Minor: level.Minor, Patch: patchFloor[level.Minor]}
	for _, current := range v.Members {
		if Minor(current) == level && current.Patch < floor.Patch {
			return change.Refuse("cannot upgrade to etcd %s while a member runs %s: upgrade every member to %s or a later %d.%d first",
				to, current, floor, level.Major, level.Minor)
		}
	}
	return nil
}

func (v Versions) checkDowngrade(to, level semver.Version) error {
	floor := semver.Version{Major: to.Major, Minor: to.Minor, Patch: patchFloor[to.Minor]}
	switch unfinished := slices.ContainsFunc(v.Members, func(m semver.Version) bool { return level.LessThan(Minor(m)) }); {
	case v.Uncoordinated || to.Major != level.Major || to.Minor < oldestTarget:
		return change.Refuse("cannot downgrade to etcd %s: the cluster's version is %d.%d, and older releases cannot read its data. "+
			"Keep a %[2]d.%[3]d release, or restore a snapshot from before the upgrade", to, level.Major, level.Minor)
	case unfinished || to.Minor < level.Minor-1:
		next := level.Minor - 1
		if unfinished {
			next = level.Minor
		}
		return change.Refuse("cannot downgrade to etcd %s, which skips a minor version: downgrade every member to %d.%d first", to, level.Major, next)
	case !v.MayDowngrade:
		return change.Refuse("cannot downgrade to etcd %s: the cluster's version is %d.%d, and older releases cannot read its data as it is. "+
			"Keep a %[2]d.%[3]d release. If the downgrade is meant, set allow_downgrade = true in the cluster", to, level.Major, level.Minor)
	case to.LessThan(floor):
		return change.Refuse("cannot downgrade to etcd %s, from which there is no direct way back: use %s or a later patch", to, floor)
	}
	return nil
}

// Lowers reports whether a member needs etcd's downgrade to go from one version to another. While the cluster has not
// adopted the newer minor, it needs none.
func (v Versions) Lowers(from, to semver.Version) bool {
	level, known := v.Level()
	return Minor(to).LessThan(Minor(from)) && (v.Target != nil || (known && Minor(to).LessThan(level)))
}

// Minor drops the patch from a version.
func Minor(v semver.Version) semver.Version { return semver.Version{Major: v.Major, Minor: v.Minor} }
