package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/etcdform/etcdform/internal/change"
)

// Plan observes every node once and changes nothing.
func (g *Graph) Plan(ctx context.Context, listen Listener) *Result {
	return g.converging(listen).plan(ctx)
}

// Apply checks every node as Plan does, and then, unless something was refused,
// makes the changes.
func (g *Graph) Apply(ctx context.Context, listen Listener) *Result {
	return g.converging(listen).apply(ctx)
}

// PlanDestroy returns what Destroy would do.
func (g *Graph) PlanDestroy(ctx context.Context, deleteData bool, listen Listener) *Result {
	return g.destroying(deleteData, listen).plan(ctx)
}

// Destroy is Apply for the resources' removal, in reverse order: a block that
// fails keeps what it needs from being removed.
func (g *Graph) Destroy(ctx context.Context, deleteData bool, listen Listener) *Result {
	return g.destroying(deleteData, listen).apply(ctx)
}

// A run is one operation on a graph.
type run struct {
	vertices []*vertex
	reverse  bool
	observe  func(change.Resource, context.Context) change.Plan
	checked  func(context.Context, bool)
	events   events
	shared   sharedWork
}

func (g *Graph) converging(listen Listener) *run {
	return &run{vertices: g.vertices, observe: change.Resource.Plan, checked: g.Checked, events: events{listen: listen}}
}

func (g *Graph) destroying(deleteData bool, listen Listener) *run {
	vertices := slices.Clone(g.vertices)
	slices.Reverse(vertices)
	observe := func(r change.Resource, ctx context.Context) change.Plan { return r.Destroy(ctx, deleteData) }
	return &run{vertices: vertices, reverse: true, observe: observe, checked: g.Checked, events: events{listen: listen}}
}

func (r *run) plan(ctx context.Context) *Result {
	result := collect(r.check(ctx))
	result.Interrupted = context.Cause(ctx)
	return result
}

func (r *run) check(ctx context.Context) []*nodeRun {
	return r.walk(func(_ int, n *nodeRun) { n.check(ctx) })
}

func (r *run) apply(ctx context.Context) *Result {
	nodes := r.check(ctx)
	refused := slices.ContainsFunc(nodes, (*nodeRun).refused)
	if refused {
		for _, n := range nodes {
			n.abandon()
			n.announce()
		}
	} else {
		if r.checked != nil {
			r.checked(ctx, slices.ContainsFunc(nodes, (*nodeRun).hasSteps))
		}
		checked := nodes
		nodes = r.walk(func(i int, n *nodeRun) {
			n.converge(ctx, checked[i])
			n.announce()
		})
	}
	result := collect(nodes)
	result.Refused, result.Interrupted = refused, context.Cause(ctx)
	return result
}

// walk visits each node as soon as those that it waits for have ended.
func (r *run) walk(visit func(int, *nodeRun)) []*nodeRun {
	nodes := make([]*nodeRun, len(r.vertices))
	byVertex := make(map[*vertex]*nodeRun, len(nodes))
	for i, v := range r.vertices {
		nodes[i] = newNodeRun(r, v.Node)
		byVertex[v] = nodes[i]
	}
	var wg sync.WaitGroup
	for i, v := range r.vertices {
		wg.Go(func() {
			n, awaited := nodes[i], v.earlier
			defer close(n.ended)
			if r.reverse {
				awaited = v.later
			}
			obstacles := obstacles{}
			for _, other := range awaited {
				before := byVertex[other]
				<-before.ended
				n.stale = n.stale || before.stale
				for base, b := range before.obstacles {
					obstacles.add(base, b)
				}
			}
			n.skipBehind(obstacles)
			visit(i, n)
			n.leaveObstacles()
		})
	}
	wg.Wait()
	return nodes
}

// obstacles maps a Base address to a block that failed or was skipped: one of
// its own instances or, when destroying, one that needs it.
type obstacles map[string]*blockRun

func (o obstacles) add(base string, b *blockRun) {
	if o[base] == nil {
		o[base] = b
	}
}

// reason says why a block that depends on one of bases is skipped, or is nil.
func (o obstacles) reason(format string, bases ...string) error {
	for _, base := range bases {
		if b := o[base]; b != nil {
			fate := "failed"
			if b.status() == Skipped {
				fate = "was skipped"
			}
			return change.Errorf(change.Skipped, format, b.Address, fate)
		}
	}
	return nil
}

// skipBehind ends the blocks that an obstacle stands in the way of.
func (n *nodeRun) skipBehind(o obstacles) {
	if len(o) == 0 {
		return
	}
	var reason error
	for i, b := range n.blocks {
		switch {
		case n.run.reverse:
			reason = o.reason("%s, which needs it, %s", b.Base)
		case i == 0 || !sameSlice(b.Needs, n.blocks[i-1].Needs):
			reason = o.reason("it needs %s, which %s", b.Needs...)
		}
		if reason != nil {
			b.problem, b.finished = reason, true
		}
	}
}

// leaveObstacles tells later nodes what did not succeed here.
func (n *nodeRun) leaveObstacles() {
	var needs []string
	for _, b := range n.blocks {
		status := b.status()
		n.stale = n.stale || status == Failed || status == Ignored
		switch {
		case status != Failed && status != Skipped:
		case !n.run.reverse:
			n.obstacles.add(b.Base, b)
		case !sameSlice(needs, b.Needs):
			needs = b.Needs
			for _, base := range needs {
				n.obstacles.add(base, b)
			}
		}
	}
}
