package member

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/probe"
)

// DataCheck is the check of one member's data before an upgrade. The search for v2 data reads the whole log, so the
// result is kept.
type DataCheck struct {
	done    bool
	notes   change.Notes
	refusal error
}

// Run refuses an upgrade to the next minor that the member's data forbids.
func (c *DataCheck) Run(ctx context.Context, m *Instance, a probe.Access, to semver.Version) ([]change.Note, error) {
	from := m.Version()
	switch {
	case from == nil || !m.HasData || from.Major != 3 || to.Minor != from.Minor+1:
		return nil, nil
	case to.Minor == 5:
		return m.checkAuthOff(ctx, a)
	case to.Minor == 6:
		if !c.done {
			notes, err := m.checkNoV2(ctx)
			if err != nil && change.ClassOf(err) != change.Refused {
				return nil, err
			}
			*c = DataCheck{true, notes, err}
		}
		return c.notes, c.refusal
	}
	return nil, nil
}

func unchecked(what string, err error) []change.Note {
	return []change.Note{{Kind: change.Warning, Text: fmt.Sprintf("could not check %s: %s", what, etcd.Reason(err))}}
}

func (m *Instance) checkAuthOff(ctx context.Context, a probe.Access) ([]change.Note, error) {
	if !m.State.Running {
		return unchecked("that auth is off, as an upgrade to 3.5 needs", probe.ErrStopped), nil
	}
	c, err := etcd.Open(a.Client)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	on, err := c.AuthEnabled(ctx)
	switch {
	case err != nil:
		return nil, change.Errorf(change.Held, "an upgrade from 3.4 to 3.5 needs auth to be off, and the member does not say whether it is: %s",
			etcd.Reason(err))
	case on:
		return nil, change.Refuse("cannot upgrade from etcd 3.4 to 3.5 with auth on, since the two store logins differently: " +
			"turn auth off, upgrade, and turn it on again")
	}
	return nil, nil
}

func (m *Instance) checkNoV2(ctx context.Context) ([]change.Note, error) {
	s := m.lastRun()
	args := []string{"check", "v2store", "--data-dir=" + s.Settings().Text("data_dir")}
	if s.WALDir != "" {
		args = append(args, "--wal-dir="+s.WALDir)
	}
	change.Report(ctx, change.Progress{Text: "checking " + m.Spec.NodeName() + " for v2 data"})
	out, err := m.Manager.Tool(ctx, s, "etcdutl", args...)
	switch exit, exited := errors.AsType[*host.ExitError](err); {
	case !exited:
		return nil, err
	case strings.Contains(exit.Stderr+string(out), "custom"):
		return nil, change.Refuse("cannot upgrade to etcd 3.6, since %s holds v2 data, on which 3.6 exits. "+
			"On 3.5, move or delete the v2 keys, turn enable_v2 off, "+
			"and restart once with snapshot_count = 1; `etcdutl check v2store` then passes", m.Spec.NodeName())
	}
	return unchecked("for v2 data, which keeps 3.6 from starting", err), nil
}
