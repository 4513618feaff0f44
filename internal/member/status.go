package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/status"
)

// Status is the member's row in the status table.
func (m *Instance) Status(ctx context.Context, a probe.Access) status.Row {
	row := status.Row{Name: m.Spec.NodeName(), Host: m.Machine.Name(), Health: status.Healthy, CertificateExpiry: a.Expiry}
	if v := m.Version(); v != nil {
		row.Version = v.String()
	}
	if !m.State.Defined && !m.State.Running {
		row.Health = status.Absent
		return row
	}
	row.Endpoint = m.CurrentSettings.ClientURL()
	var err error
	if m.State.Running {
		if err = probe.Health(ctx, a, m.CurrentSettings); err != nil {
			m.NoticeCrash(ctx)
		}
	}
	switch lacks, noQuorum := errors.AsType[*probe.NoQuorumError](err); {
	case !m.State.Running:
		row.Health, row.Detail = m.whyDown(ctx)
	case errors.Is(err, host.ErrDialForbidden):
		row.Health, row.Detail = status.Unreachable, err.Error()
	case noQuorum:
		row.Health, row.Detail = status.NoQuorum, "cannot reach "+lacks.Missing
	case err != nil:
		row.Health, row.Detail = status.Unhealthy, etcd.Reason(err)
	case !a.Proxy:
		fillStatus(ctx, a, &row)
		if !m.HasData {
			row.Health, row.Detail = status.Unhealthy, "it runs, but its data in "+m.dataPlaces()+
				" is gone: save a snapshot now, with `"+hint.Save+" "+hint.File+" FILE`"
		}
	}
	if m.State.Running && err != nil && row.Health != status.Unreachable && !a.Proxy {
		if causes := m.Diagnose(ctx, probe.Peers(ctx, a, m.CurrentSettings, true)).Err; causes != nil {
			row.Detail += "\n" + causes.Error()
		}
	}
	return row
}

func (m *Instance) whyDown(ctx context.Context) (health, detail string) {
	if m.State.Guarded && !m.HasData {
		return status.Stopped, "it has run before, but its data in " + m.dataPlaces() + " is missing: mount its disk, or see `" + hint.Plan + "`"
	}
	failure, failed := m.Failure(ctx)
	switch {
	case m.Description != nil && m.Description.Copying != (Directories{}) && (m.Relocated || !failed):
		return status.Stopped, "a move of its data has begun. If no apply is running, " +
			"`" + hint.Apply + "` finishes the move, or undoes it if the edit is reverted"
	case m.Relocated:
		return status.Stopped, "its data has been moved"
	case failed:
		return status.Unhealthy, "it exits when it starts: " + failure.String()
	case m.State.Crashed:
		return status.Stopped, "it ended with no fatal error in its log, as after a kill"
	}
	return status.Stopped, ""
}

func (m *Instance) dataPlaces() string {
	if m.Current.WALDir != "" {
		return m.Current.DataDir + " or " + m.Current.WALDir
	}
	return m.Current.DataDir
}

func fillStatus(ctx context.Context, a probe.Access, row *status.Row) {
	c, err := etcd.Open(a.Client)
	if err != nil {
		row.Detail = err.Error()
		return
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
	defer cancel()
	s, err := c.Status(ctx, a.Client.URL)
	if err != nil {
		row.Detail = "serves, but gives no details (" + etcd.Reason(err) + "): " + probe.CredentialsHint(err)
		return
	}
	row.ID, row.Version, row.DBSize, row.Role = fmt.Sprintf("%x", s.Header.MemberId), s.Version, s.DbSize, "follower"
	if s.IsLearner {
		row.Role = "learner"
		return
	} else if s.Leader == s.Header.MemberId {
		row.Role = "leader"
	}
	row.Alarms = etcd.Alarms(s)
	if v, err := semver.NewVersion(s.Version); err == nil && v.LessThan(semver.Version{Major: 3, Minor: 4}) {
		// The status of these has no alarms.
		if list, err := c.AlarmList(ctx); err != nil {
			row.Detail = "alarms are unknown: " + etcd.Reason(err)
		} else {
			for _, alarm := range list.Alarms {
				row.Alarms = append(row.Alarms, alarm.Alarm.String())
			}
		}
	}
	if len(row.Alarms) > 0 {
		row.Health, row.Detail = status.Unhealthy, "alarm "+strings.Join(row.Alarms, ", ")
		if slices.Contains(row.Alarms, "NOSPACE") {
			row.Detail += ", so it takes no writes: run `" + hint.Defrag + "`"
		}
	}
}
