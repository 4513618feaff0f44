package run

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/review"
	"github.com/etcdform/etcdform/resources/cluster"
)

// A gate stands between a resource and the engine, and holds back what the operator has not allowed. It sees every
// plan of the run, so it also stops a step that becomes necessary half-way.
type gate struct {
	run      *run
	resource change.Resource
	blocks   []engine.Block
	// first is true until the first plan, which the engine makes before any change.
	first bool
	// shown is the latest plan, in a run that is to be reviewed.
	shown review.Plan
	// withheld is what the latest plan left waiting, in an unattended run.
	withheld []change.Change
}

// A reviewer holds what the gates of one run share.
type reviewer struct {
	// approval is nil unless the run is bound to a plan. saved says that the plan comes from a file.
	approval *review.Approval
	saved    bool
	// confirming has the name of the cluster with confirm = true that a block belongs to, by the block's address.
	confirming map[string]string
	gates      []*gate
}

// addGates leaves a run that has no such limit without the cost of one.
func (r *run) addGates(nodes []*engine.Node) {
	r.reviewer.confirming = r.files.Confirming()
	asks := len(r.reviewer.confirming) > 0 && !bool(r.options.Consent) && r.op.confirms
	if !asks && !r.options.NoDisruption && r.options.Unattended == nil && r.reviewer.approval == nil && r.options.Shown == nil {
		return
	}
	for _, node := range nodes {
		g := &gate{run: r, resource: node.Resource, blocks: node.Blocks, first: true}
		node.Resource, r.reviewer.gates = g, append(r.reviewer.gates, g)
	}
}

func (g *gate) Plan(ctx context.Context) change.Plan { return g.pass(g.resource.Plan(ctx)) }

func (g *gate) Destroy(ctx context.Context, deleteData bool) change.Plan {
	return g.pass(g.resource.Destroy(ctx, deleteData))
}

func (g *gate) pass(plan change.Plan) change.Plan {
	o := g.run.options
	if slices.ContainsFunc(plan.Problems, func(p change.Problem) bool { return change.ClassOf(p.Err) == change.Outdated }) {
		// The engine observes again, and makes none of these changes unless it gives up.
		plan.Changes = nil
		return plan
	}
	if o.Unattended != nil {
		return g.unattended(plan)
	} else if o.NoDisruption {
		deferChanges(&plan, change.Change.TakesAway)
	}
	var refusals []change.Problem
	switch {
	case g.run.reviewer.approval != nil:
		refusals = g.compare(plan)
	case !bool(o.Consent) && g.run.op.confirms:
		refusals = g.ask(plan)
	}
	if g.run.op.preview && o.Shown != nil {
		g.note(plan)
	}
	g.first = false
	if len(refusals) > 0 {
		refuse(&plan, refusals)
	}
	return plan
}

// refuse drops all of a plan's changes, since those of one resource may depend on each other, or be made together.
func refuse(plan *change.Plan, refusals []change.Problem) {
	skipped := change.Errorf(change.Skipped, "it is changed together with %s, which was refused", refusals[0].Address)
	for _, c := range slices.CompactFunc(plan.Changes, func(a, b change.Change) bool { return a.Address == b.Address }) {
		plan.Fail(c.Address, skipped)
	}
	plan.Changes, plan.Problems = nil, append(plan.Problems, refusals...)
}

// deferChanges ends each block at its first change that waits. A cluster's planner has done so already.
func deferChanges(plan *change.Plan, waits func(change.Change) bool) {
	deferred := map[string][]change.Change{}
	var addresses []string
	plan.Changes = slices.DeleteFunc(plan.Changes, func(c change.Change) bool {
		if waits(c) {
			if deferred[c.Address] == nil {
				addresses = append(addresses, c.Address)
			}
			deferred[c.Address] = append(deferred[c.Address], c)
		}
		return deferred[c.Address] != nil
	})
	for i, p := range plan.Problems {
		// Only a step that disrupts is held for the quorum's sake.
		if change.CodeOf(p.Err) == change.QuorumAtRisk && change.ClassOf(p.Err) == change.Held {
			plan.Problems[i].Err = change.NeedsDisruption.Errorf(change.Waiting, "%w", p.Err)
		}
	}
	for _, address := range addresses {
		plan.Fail(address, change.Deferred(deferred[address]))
	}
}

// ask is confirm = true.
func (g *gate) ask(plan change.Plan) (refusals []change.Problem) {
	for _, c := range plan.Changes {
		name := g.run.reviewer.confirming[c.Address]
		if name != "" && c.Disrupts && !slices.ContainsFunc(refusals, func(p change.Problem) bool { return p.Address == c.Address }) {
			err := g.run.options.Consent.Ask(fmt.Sprintf("This disrupts cluster %s, which has confirm = true.", name))
			refusals = append(refusals, change.Problem{Address: c.Address, Err: err})
		}
	}
	return refusals
}

// compare refuses each block that needs a change which the approved plan does not have.
func (g *gate) compare(plan change.Plan) (refusals []change.Problem) {
	v := g.run.reviewer
	differences := map[string][]string{}
	for _, c := range plan.Changes {
		if c.Summary == "" {
			continue
		}
		if objection := v.approval.Objection(review.Describe(c, g.run.options.Hide), g.first); objection != "" {
			differences[c.Address] = append(differences[c.Address], "not in the plan: "+objection)
		}
	}
	if now, isCluster := g.cluster(); isCluster && g.first {
		differences[now.Address] = append(v.approval.Differences(now), differences[now.Address]...)
	}
	for _, p := range plan.Problems {
		class := change.ClassOf(p.Err)
		if v.saved && g.first && (class == change.Failed || class == change.Held) && !v.approval.Troubled(p.Address) {
			// The rest of the plan was judged with this block in order.
			refusals = append(refusals, change.Problem{Address: p.Address, Err: change.Errorf(change.Refused, "%w", p.Err)})
		}
	}
	for _, b := range g.blocks {
		if list := differences[b.Address]; len(list) > 0 {
			refusals = append(refusals, change.Problem{Address: b.Address, Err: v.outdated(list)})
		}
	}
	return refusals
}

func (v reviewer) outdated(differences []string) error {
	list := "  - " + review.List(differences, "\n  - ")
	if v.saved {
		return change.OutdatedPlan.Errorf(change.Refused,
			"the saved plan is out of date:\n%s\nSave a new plan with `"+hint.SavePlan+"`, and review that", list)
	}
	return change.OutdatedPlan.Errorf(change.Refused,
		"the plan that was shown is out of date, and the answer covers only that plan:\n%s\nRun the same command again to see the new plan", list)
}

func (g *gate) cluster() (review.Cluster, bool) {
	c, ok := g.resource.(*cluster.Cluster)
	if !ok {
		return review.Cluster{}, false
	}
	facts := c.Facts()
	described := review.Cluster{Address: c.Address, Foreign: facts.Foreign, Alarms: facts.Alarms}
	if facts.Token != "" {
		described.Identity = fmt.Sprintf("%.8x", sha256.Sum256([]byte(facts.Token)))
	}
	return described, true
}

func (g *gate) note(plan change.Plan) {
	g.shown = review.Plan{}
	for _, c := range plan.Changes {
		if c.Summary != "" {
			g.shown.Changes = append(g.shown.Changes, review.Describe(c, g.run.options.Hide))
		}
	}
	for _, p := range plan.Problems {
		if change.ClassOf(p.Err) != change.Waiting {
			g.shown.Troubled = append(g.shown.Troubled, p.Address)
		}
	}
	if c, isCluster := g.cluster(); isCluster {
		g.shown.Clusters = []review.Cluster{c}
	}
}

// shown returns what a preview has shown. Of a block that was skipped it shows no change.
func (v reviewer) shown(result *engine.Result) (plan review.Plan) {
	skipped := map[string]bool{}
	for _, o := range result.Outcomes {
		skipped[o.Address] = o.Status == engine.Skipped && len(o.Steps) == 0
	}
	for _, g := range v.gates {
		plan.Changes = append(plan.Changes, slices.DeleteFunc(g.shown.Changes, func(c review.Change) bool { return skipped[c.Address] })...)
		plan.Troubled, plan.Clusters = append(plan.Troubled, g.shown.Troubled...), append(plan.Clusters, g.shown.Clusters...)
	}
	slices.SortStableFunc(plan.Changes, func(a, b review.Change) int { return strings.Compare(a.Address, b.Address) })
	return plan
}
