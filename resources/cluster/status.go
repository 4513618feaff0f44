package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/internal/status"
	"github.com/etcdform/etcdform/internal/transport"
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
	for _, err := range []error{o.conflict, o.unprobed, cmp.Or(o.state.DamageOutage(), o.state.LostQuorum()), blocked, o.cuts} {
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
	if o.conflict == nil && !o.state.Exists() && o.state.Some(func(n planner.Instance) bool { return n.Removed }) {
		report.Problems = append(report.Problems, o.state.Moved().Err.Error())
	}
	if err := o.checkRefused(ctx); err != nil {
		report.Problems = append(report.Problems, err.Error())
	}
	o.addChanges(&report)
	for _, s := range o.strangers {
		report.Notes = append(report.Notes, s.warning)
	}
	for i, row := range report.Members {
		if o.midRestore() && row.Health != status.Unreachable {
			// Any other advice would lead away from the one way out.
			report.Members[i].Detail = ""
		}
	}
	report.Revoked = len(o.history.revoked())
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

// rotationPhases are the names of the phases in the status, which programs rely on, and what they mean.
var rotationPhases = map[planner.Phase]struct{ name, meaning string }{
	planner.TrustBoth: {"trust_both", "phase 1 of 3: the members come to trust both CAs"},
	planner.UseNew:    {"use_new", "phase 2 of 3: the members have certificates from the new CAs"},
	planner.DropOld:   {"drop_old", "phase 3 of 3: the members drop the old CAs"},
}

// addChanges adds the CAs, and the changes that are under way.
func (o *observation) addChanges(report *status.Cluster) {
	add := func(ca *pki.Authority, side, generation int) {
		if ca != nil {
			report.Authorities = append(report.Authorities,
				status.Authority{Side: spec.Sides[side].Name, Name: ca.Name(), Generation: generation, Expiry: ca.Expiry()})
		}
	}
	r := o.rotation
	for side := range spec.Sides {
		if r != nil {
			add(r.old[side], side, min(o.history.caGeneration(), r.generation-1))
			add(r.next[side], side, r.generation)
		} else if slices.ContainsFunc(o.defined(), func(n *instance) bool { return n.currentStage() != transport.Plain }) {
			ca, _ := o.storedAuthority(side)
			add(ca, side, o.history.caGeneration())
		}
	}
	if r != nil {
		report.Rotation = rotationPhases[r.phase].name
		text := fmt.Sprintf("CA rotation to generation %d, %s", r.generation, rotationPhases[r.phase].meaning)
		var behind []string
		for _, n := range o.where(func(n *instance) bool { return n.staleTrust() != "" }) {
			behind = append(behind, n.name)
		}
		if len(behind) > 0 {
			text += ". Not restarted yet: " + strings.Join(behind, ", ")
		}
		if len(behind) == 0 && o.tls().KeepOldCA {
			text += ". It is paused by keep_old_ca, and the old CAs are still valid"
		} else {
			text += ". The next apply goes on with it"
		}
		report.Notes = append(report.Notes, text)
	}
	if o.target != nil {
		report.Notes = append(report.Notes, o.describeDowngrade())
	}
	if slices.ContainsFunc(o.defined(), func(n *instance) bool { return n.currentStage() == transport.Mixed }) {
		report.Notes = append(report.Notes, "clients also get in over http, with no certificate")
	}
}
