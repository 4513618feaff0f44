package run

import (
	"errors"
	"slices"

	"github.com/etcdform/etcdform/internal/applied"
	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/spec"
)

// Unattended limits an apply to what may be done with nobody watching.
type Unattended struct {
	// Allow are the kinds of change beyond Harmless.
	Allow []change.Kind
	// Confirmed lets those disrupt a cluster with confirm = true.
	Confirmed bool
	Follower  *applied.Follower
	// Digest is that of the files, which is slow to compute.
	Digest string
}

// Harmless are the kinds of change that need no permission, unless they take a member away.
var Harmless = []change.Kind{
	change.Install, change.Configure, change.SetAccess, change.RemoveFile, change.IssueCertificate, change.Reload, change.Start,
	change.SetKey, change.DeleteKey, change.SetRole, change.DeleteRole, change.SetUser, change.SetPassword, change.ReplaceUser, change.DeleteUser,
}

// Accompanying are the kinds of step that a cluster's planner chooses for the sake of another. They go with that one.
var Accompanying = []change.Kind{change.TransferLeadership, change.Snapshot, change.RaftSnapshot, change.Wait}

func (r *run) allows(address string, c change.Change) bool {
	u := r.options.Unattended
	switch {
	case c.Summary == "":
		return true
	case c.Disrupts && r.reviewer.confirming[address] != "" && !u.Confirmed:
		return false
	}
	return slices.Contains(u.Allow, c.Kind) || slices.Contains(Accompanying, c.Kind) || (slices.Contains(Harmless, c.Kind) && !c.TakesAway())
}

// actionOf keeps a service whose action is a restart from restarting in every round.
func (r *run) actionOf(s *config.Service) string {
	if r.options.Unattended != nil && s.Action == spec.ActionRestart {
		return spec.ActionStart
	}
	return s.Action
}

// unattended is pass for a run of watch.
func (g *gate) unattended(plan change.Plan) change.Plan {
	if at := slices.IndexFunc(plan.Changes, func(c change.Change) bool { return c.Kind == change.Wait && !c.Replans }); at >= 0 {
		// Such a block is alone in its plan, and the run would hold the locks meanwhile.
		plan.Fail(plan.Changes[at].Address, change.Errorf(change.Skipped, "watch does not wait for a key"))
		plan.Changes = nil
	}
	deferChanges(&plan, func(c change.Change) bool { return !g.run.allows(c.Address, c) })
	g.withheld = nil
	for _, p := range plan.Problems {
		if deferral, is := errors.AsType[*change.Deferral](p.Err); is {
			for _, c := range deferral.Changes {
				g.withheld = append(g.withheld, change.Change{Address: p.Address, Kind: c.Kind, Subject: c.Subject, Summary: c.Summary})
			}
		}
	}
	if at := slices.IndexFunc(g.withheld, func(c change.Change) bool { return c.Kind == change.Bootstrap }); at >= 0 {
		// The other blocks would wait for the cluster, and the hosts would get the files of one that nobody has asked for.
		refuse(&plan, []change.Problem{{Address: g.withheld[at].Address, Err: change.Refuse(
			"it does not exist yet. watch never creates a cluster, and changes nothing until then: run `" + hint.Apply + "`")}})
	}
	return plan
}

func (v reviewer) withheld() (all []change.Change) {
	for _, g := range v.gates {
		all = append(all, g.withheld...)
	}
	return all
}
