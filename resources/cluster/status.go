package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/status"
)

// Status reports on the declared members, and on any other that the cluster lists.
func (c *Cluster) Status(ctx context.Context) status.Cluster {
	report := status.Cluster{Name: c.Name}
	o, err := c.inquire(ctx)
	if err != nil {
		report.Problems = []string{err.Error()}
		return report
	}
	rows := make([]status.Member, len(o.nodes))
	_ = all(o.nodes, func(n *node) error {
		rows[slices.Index(o.nodes, n)] = n.row(ctx)
		return nil
	})
	for i, n := range o.nodes {
		if e := o.state.entryOf(i); n.wanted != nil || e != nil {
			report.Members = append(report.Members, o.judge(i, rows[i]))
		}
	}
	for i, e := range o.state.Entries {
		if o.state.nodeOf(e) != none || o.state.lost(e) {
			continue
		}
		row := status.Member{Name: e.Name, ID: fmt.Sprintf("%x", e.ID), Health: status.Unreachable, Detail: "not in the files"}
		if e.Up {
			row.Health, row.Endpoint = status.Healthy, o.listed[i].ClientURLs[0]
		} else if !e.Served {
			row.Health, row.Detail = status.Absent, "not in the files, and never started"
		}
		report.Members = append(report.Members, row)
	}
	if err := o.state.damageOutage(); err != nil {
		report.Problems = append(report.Problems, err.Error())
	}
	if o.state.UnsafeLog {
		report.Problems = append(report.Problems, unsafeLogAdvice)
	}
	if o.state.Corrupt {
		report.Problems = append(report.Problems, o.describeCorruption(ctx))
	}
	if !o.state.Exists() && o.state.some(func(n Node) bool { return n.Retired }) {
		report.Problems = append(report.Problems, o.state.moved().Err.Error())
	}
	report.Healthy = o.state.Quorum && len(report.Problems) == 0 && !slices.ContainsFunc(report.Members, func(m status.Member) bool { return m.Health != status.Healthy })
	return report
}

// judge adds to a node's row what only the whole cluster shows.
func (o *observation) judge(at int, row status.Member) status.Member {
	n, e := o.state.Nodes[at], o.state.entryOf(at)
	if e != nil {
		row.ID = fmt.Sprintf("%x", e.ID)
	}
	switch {
	case !n.Seen:
	case e == nil && o.state.Quorum && n.HasData:
		row.Health, row.Detail = status.Unhealthy, fmt.Sprintf("its data is that of %x, which is not a member of the cluster: apply renames that data, and adds the member again", n.ID)
	case n.Damaged:
		row.Health, row.Detail = status.Unhealthy, o.describeFailure(at)
	case e == nil:
	case e.Learner && !e.Served && !n.HasData:
		row.Detail = "it has been added as a learner, and has not joined yet: apply starts it"
	case e.Voteless:
		row.Health, row.Detail = status.Unhealthy, votelessAdvice
	}
	return row
}

func (n *node) row(ctx context.Context) status.Member {
	if !n.seen() {
		return status.Member{Name: n.name, Host: n.site.Name(), Health: status.Unreachable, Detail: n.err.Error()}
	}
	if !n.State.Running {
		n.access = n.Access(ctx, n.Actual)
	}
	row := n.Status(ctx, n.access)
	if row.Health == status.Healthy && n.unready != nil {
		row.Health, row.Detail = status.Unhealthy, etcd.Reason(n.unready)
	}
	if row.Health == status.Healthy && n.wanted != nil && n.status != nil && n.status.IsLearner {
		row.Health, row.Detail = status.Unhealthy, "it is still a learner, with no vote: apply promotes it"
	}
	if !row.CertificateExpiry.IsZero() && time.Now().After(row.CertificateExpiry) {
		row.Health, row.Detail = status.Unhealthy, "its certificate has expired: apply renews those that etcdform issued"
	}
	return row
}
