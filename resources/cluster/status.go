package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/status"
)

// Status reports on the declared members, and on any other that the cluster lists.
func (c *Cluster) Status(ctx context.Context) status.Cluster {
	report := status.Cluster{Name: c.Spec.Name}
	o, err := c.observe(ctx)
	if err != nil {
		report.Problems = []string{err.Error()}
		return report
	}
	rows := parallel.Map(o.instances, func(n *instance) status.Row { return n.row(ctx) })
	for i, n := range o.instances {
		if e := o.state.EntryOf(i); n.declared != nil || e != nil {
			report.Members = append(report.Members, o.judge(i, rows[i]))
		}
	}
	for i, e := range o.state.Entries {
		if o.state.InstanceOf(e) != planner.None || o.state.Lost(e) {
			continue
		}
		row := status.Row{Name: e.Name, ID: fmt.Sprintf("%x", e.ID), Health: status.Unreachable, Detail: "not in the files"}
		if e.Up {
			row.Health, row.Endpoint = status.Healthy, o.listed[i].ClientURLs[0]
		} else if !e.Joined {
			row.Health, row.Detail = status.Absent, "not in the files, and never started"
		}
		report.Members = append(report.Members, row)
	}
	var blocked error
	if answering := o.where(answers); slices.ContainsFunc(answering, func(n *instance) bool { return n.probed.Unready != nil }) {
		blocked = o.checkMesh(ctx, answering, 0)
	} else {
		o.addCuts(ctx)
	}
	for _, err := range []error{o.conflict, o.unprobed, o.state.DamageOutage(), blocked, o.cuts} {
		if err != nil {
			report.Problems = append(report.Problems, err.Error())
		}
	}
	if o.state.UnsafeLog {
		report.Problems = append(report.Problems, unsafeLogAdvice)
	}
	if o.state.Corrupt {
		report.Problems = append(report.Problems, o.describeCorruption(ctx))
	}
	if !o.state.Exists() && o.state.Some(func(n planner.Instance) bool { return n.Removed }) {
		report.Problems = append(report.Problems, o.state.Moved().Err.Error())
	}
	unwell := slices.ContainsFunc(report.Members, func(m status.Row) bool { return m.Health != status.Healthy })
	report.Healthy = o.state.Quorum && len(report.Problems) == 0 && !unwell
	return report
}

// judge adds to an instance's row what only the whole cluster shows.
func (o *observation) judge(at int, row status.Row) status.Row {
	n, e := o.state.Instances[at], o.state.EntryOf(at)
	if e != nil {
		row.ID = fmt.Sprintf("%x", e.ID)
	}
	switch {
	case !n.Reachable:
	case n.Drained && !n.Running:
		row.Health, row.Detail = status.Drained, o.describeDrained(o.instances[at])
	case n.Drained:
		row.Health, row.Detail = status.Unhealthy, o.describeDrained(o.instances[at])
	case e == nil && o.state.Quorum && n.HasData:
		row.Health, row.Detail = status.Unhealthy, fmt.Sprintf("its data is that of %x, which is not a member of the cluster: "+
			"apply renames that data, and adds the member again", n.ID)
	case n.Damaged:
		row.Health, row.Detail = status.Unhealthy, o.describeFailure(at)
	case e == nil:
	case n.Foreign && row.Detail == "":
		row.Detail = "it still belongs to " + o.instances[at].member.Former.Owner().String()
	case e.Learner && !e.Joined && !n.HasData:
		row.Detail = "it has been added as a learner, and has not joined yet: apply starts it"
	case e.Voteless:
		row.Health, row.Detail = status.Unhealthy, votelessAdvice
	}
	return row
}

func (n *instance) row(ctx context.Context) status.Row {
	if !n.reachable() {
		return status.Row{Name: n.name, Host: n.site.Name(), Health: status.Unreachable, Detail: n.err.Error()}
	}
	if !n.member.State.Running {
		n.access = n.member.Access(ctx, n.member.CurrentSettings)
	}
	row := n.member.Status(ctx, n.access)
	if row.Health == status.Healthy && n.probed.Unready != nil {
		row.Health, row.Detail = status.Unhealthy, etcd.Reason(n.probed.Unready)
	}
	if row.Health == status.Healthy && n.declared != nil && n.probed.Status != nil && n.probed.Status.IsLearner {
		row.Health, row.Detail = status.Unhealthy, "it is still a learner, with no vote: apply promotes it"
	}
	if !row.CertificateExpiry.IsZero() && time.Now().After(row.CertificateExpiry) {
		row.Health, row.Detail = status.Unhealthy, "its certificate has expired: apply renews those that etcdform issued"
	}
	return row
}
