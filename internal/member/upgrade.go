package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/host"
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
}

// Level is the minor that the cluster's data is at, or is about to be: the
// cluster follows its oldest member, a few seconds late.
func (v Versions) Level() (level semver.Version, known bool) {
	if len(v.Members) > 0 && (v.Complete || v.Cluster == nil) {
		level, known = minorOf(slices.MinFunc(v.Members, semver.Version.Compare)), true
	}
	if v.Cluster != nil && (!known || level.LessThan(*v.Cluster)) {
		level, known = minorOf(*v.Cluster), true
	}
	return level, known
}

// Check refuses a version that the cluster cannot take. etcd itself does not: a
// member that skips a minor can crash all the others.
func (v Versions) Check(to semver.Version) error {
	level, known := v.Level()
	switch {
	case !known || minorOf(to) == level:
		return nil
	case minorOf(to).LessThan(level):
		return change.Refuse("cannot downgrade to etcd %s: the cluster's version is %d.%d, and older releases cannot read its data. Keep a %d.%d release, or restore a snapshot from before the upgrade",
			to, level.Major, level.Minor, level.Major, level.Minor)
	case to.Major != level.Major || to.Minor > level.Minor+1:
		return change.Refuse("cannot go from etcd %d.%d to %s, which skips a minor version: upgrade every member to %d.%d first",
			level.Major, level.Minor, to, level.Major, level.Minor+1)
	}
	floor := semver.Version{Major: level.Major, Minor: level.Minor, Patch: patchFloor[level.Minor]}
	for _, has := range v.Members {
		if minorOf(has) == level && has.Patch < floor.Patch {
			return change.Refuse("cannot upgrade to etcd %s while a member runs %s: upgrade every member to %s or a later %d.%d first",
				to, has, floor, level.Major, level.Minor)
		}
	}
	return nil
}

// CheckData refuses a step to the next minor that what the member holds forbids.
func (m *Member) CheckData(ctx context.Context, a Access, to semver.Version) ([]change.Note, error) {
	from := m.Version()
	switch {
	case from == nil || !m.HasData || from.Major != 3 || to.Minor != from.Minor+1:
		return nil, nil
	case to.Minor == 5:
		return m.checkAuthOff(ctx, a)
	case to.Minor == 6:
		if m.v2 == nil {
			notes, err := m.checkNoV2(ctx)
			if err != nil && change.ClassOf(err) != change.Refused {
				return nil, err
			}
			m.v2 = &verdict{notes, err}
		}
		return m.v2.notes, m.v2.refusal
	}
	return nil, nil
}

type verdict struct {
	notes   []change.Note
	refusal error
}

func unchecked(what string, err error) []change.Note {
	return []change.Note{{Kind: change.Warning, Text: fmt.Sprintf("could not check %s: %s", what, etcd.Reason(err))}}
}

func (m *Member) checkAuthOff(ctx context.Context, a Access) ([]change.Note, error) {
	if !m.State.Running {
		return unchecked("that auth is off, as an upgrade to 3.5 needs", errStopped), nil
	}
	c, err := etcd.Open(a.Client)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	on, err := c.AuthEnabled(ctx)
	switch {
	case err != nil:
		return nil, change.Errorf(change.Held, "an upgrade from 3.4 to 3.5 needs auth to be off, and the member does not say whether it is: %s", etcd.Reason(err))
	case on:
		return nil, change.Refuse("cannot upgrade from etcd 3.4 to 3.5 with auth on, since the two store logins differently: turn auth off, upgrade, and turn it on again")
	}
	return nil, nil
}

func (m *Member) checkNoV2(ctx context.Context) ([]change.Note, error) {
	s := m.Has
	if m.running != nil {
		s = *m.running
	} else if m.Description != nil && m.Description.Previous != nil {
		s = *m.Description.Previous
	}
	args := []string{"check", "v2store", "--data-dir=" + SettingsOf(s).Text("data_dir")}
	if s.WALDir != "" {
		args = append(args, "--wal-dir="+s.WALDir)
	}
	change.Report(ctx, change.Progress{Text: "checking " + m.NodeName() + " for v2 data"})
	out, err := m.manager.Tool(ctx, s, "etcdutl", args...)
	var exit *host.ExitError
	switch {
	case !errors.As(err, &exit):
		return nil, err
	case strings.Contains(exit.Stderr+string(out), "custom"):
		return nil, change.Refuse("cannot upgrade to etcd 3.6, since %s holds v2 data, on which 3.6 exits. On 3.5, move or delete the v2 keys, turn enable_v2 off, and restart once with snapshot_count = 1; `etcdutl check v2store` then passes", m.NodeName())
	}
	return unchecked("for v2 data, which keeps 3.6 from starting", err), nil
}

// AwaitClusterVersion waits until a cluster whose members all run one minor has
// adopted it. Until then the next upgrade would be a skipped minor.
func AwaitClusterVersion(ctx context.Context, peer etcd.Endpoint, want semver.Version, timeout time.Duration) error {
	change.Report(ctx, change.Progress{Text: fmt.Sprintf("waiting for the cluster's version to become %d.%d", want.Major, want.Minor)})
	return change.PollOften(ctx, timeout, func() (bool, error) {
		v, err := peer.PeerVersions(ctx)
		if err == nil && (v.Cluster == nil || v.Cluster.LessThan(minorOf(want))) {
			err = fmt.Errorf("every member runs etcd %d.%d, but the cluster has not adopted that version within %s", want.Major, want.Minor, timeout)
		}
		return err == nil, err
	})
}
