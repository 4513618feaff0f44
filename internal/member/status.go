package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/status"
)

// Status is the member's row in the status table.
func (m *Member) Status(ctx context.Context, a Access) status.Member {
	row := status.Member{Name: m.NodeName(), Host: m.Machine.Name(), Health: status.Healthy, CertificateExpiry: a.Expiry}
	if v := m.Version(); v != nil {
		row.Version = v.String()
	}
	if !m.State.Defined && !m.State.Running {
		row.Health = status.Absent
		return row
	}
	row.Endpoint = URLs(m.Actual, "advertise_client_urls")[0]
	if !m.State.Running {
		row.Health = status.Stopped
		if m.State.Guarded && !m.HasData {
			row.Detail = "it has served, but its data in " + m.Has.DataDir + " is missing: mount its disk, or see `etcdform plan`"
		} else if m.State.Crashed {
			row.Detail = m.exitReason(ctx, m.Has)
		}
		return row
	}
	var lacks *LacksPeers
	if err := Look(ctx, a, m.Actual); errors.As(err, &lacks) {
		row.Health, row.Detail = status.NoQuorum, "cannot reach "+lacks.Missing
	} else if err != nil {
		row.Health, row.Detail = status.Unhealthy, etcd.Reason(err)
	} else if !a.Proxy {
		fillStatus(ctx, a, &row)
		if !m.HasData {
			row.Health, row.Detail = status.Unhealthy, "it runs, but its data in "+m.Has.DataDir+" is gone: take a snapshot now"
		}
	}
	return row
}

func fillStatus(ctx context.Context, a Access, row *status.Member) {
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
		row.Detail = "serves, but gives no details (" + etcd.Reason(err) + "): " + credentialsHint(err)
		return
	}
	row.ID, row.Version, row.DBSize, row.Role = fmt.Sprintf("%x", s.Header.MemberId), s.Version, s.DbSize, "follower"
	if s.IsLearner {
		row.Role = "learner"
		return
	} else if s.Leader == s.Header.MemberId {
		row.Role = "leader"
	}
	alarms, err := c.AlarmList(ctx)
	if err != nil {
		alarms = &clientv3.AlarmResponse{}
		row.Detail = "alarms are unknown: " + etcd.Reason(err)
	}
	for _, alarm := range alarms.Alarms {
		if alarm.MemberID == s.Header.MemberId {
			row.Alarms = append(row.Alarms, alarm.Alarm.String())
		}
	}
	if len(row.Alarms) > 0 {
		row.Health, row.Detail = status.Unhealthy, "alarm "+strings.Join(row.Alarms, ", ")
		if slices.Contains(row.Alarms, "NOSPACE") {
			row.Detail += ": run `etcdform defrag`"
		}
	}
}

// credentialsHint says which attributes would let etcdform in.
func credentialsHint(err error) string {
	if etcd.Rejected(err) {
		return "set etcdctl_client_cert_file and etcdctl_client_key_file to a certificate that the member trusts"
	}
	return "set username and password, or etcdctl_client_cert_file and etcdctl_client_key_file, to credentials that etcd accepts"
}
