package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/change"
)

func troubled(b Block, err error) *Node {
	return node(func(_ int, p *change.Plan) { p.Fail(b.Address, err) }, b)
}

func TestPlanChangesNothing(t *testing.T) {
	var w world
	asker := func(address string) *Node {
		return node(func(_ int, p *change.Plan) {
			p.Add(address, "", shared(w.change("user")), w.change(""), disruptive(w.change("restart")))
		}, block(address))
	}
	a, b := asker("a"), asker("b")
	expect(t, graph(t, a, b).Plan(t.Context(), nil), "a changed user restart#1", "b changed restart#2")
	expectPlans(t, a, 1)
	w.expect(t)
}

func TestWhatAProblemSkips(t *testing.T) {
	for _, c := range []struct {
		class  change.Class
		ignore bool
		a, b   string
	}{
		{change.Failed, false, "a failed", "b skipped"},
		{change.Failed, true, "a ignored", "b changed b"},
		{change.Held, true, "a failed", "b skipped"},
		{change.Refused, true, "a failed", "b skipped"},
		{change.Waiting, false, "a waiting", "b changed b"},
		{change.Skipped, false, "a skipped", "b skipped"},
	} {
		var w world
		a := block("a")
		a.IgnoreFailure = c.ignore
		g := graph(t, troubled(a, change.Errorf(c.class, "trouble")), w.simple(block("b", "a")))
		expect(t, g.Plan(t.Context(), nil), c.a, c.b)
		expect(t, g.Apply(t.Context(), nil), c.a, c.b)
	}
}

func TestFailureSkipsOnlyBlocksThatNeedIt(t *testing.T) {
	var w world
	group := node(func(_ int, p *change.Plan) {
		p.Add("b", "", w.change("b"))
		p.Add("c", "", w.change("c"))
	}, block("b", "a"), block("c"))
	expect(t, apply(t, w.simple(block("a"), errBroken), group, w.simple(block("d", "b")), w.simple(block("e", "c"))),
		"a failed", "b skipped", "c changed c", "d skipped", "e changed e")
}

func TestRefusalStopsBeforeFirstChange(t *testing.T) {
	var w world
	result := apply(t, w.simple(block("a")), node(nil, block("b")), troubled(block("c", "a"), change.Refuse("no")))
	expect(t, result, "a skipped", "b unchanged", "c failed")
	w.expect(t)
	if !result.Refused {
		t.Error("the result does not say that it was refused")
	}
}

func TestCheckPlanIsReusedUntilSomethingMoves(t *testing.T) {
	var w world
	quiet, first := node(nil, block("quiet")), w.simple(block("first", "quiet"))
	middle, last := node(nil, block("middle", "first")), node(nil, block("last", "middle"))
	waiting := troubled(block("waiting"), change.Errorf(change.Waiting, "peers"))
	apply(t, quiet, first, middle, last, waiting)
	for n, want := range map[*Node]int{quiet: 1, first: 1, middle: 2, last: 2, waiting: 2} {
		expectPlans(t, n, want)
	}
}

func TestIndependentNodesRunTogether(t *testing.T) {
	meet := make(chan struct{})
	side := func(address string, do func()) *Node {
		return node(func(_ int, p *change.Plan) {
			p.Add(address, "", change.Change{Summary: "meet", Do: func(context.Context) error { do(); return nil }})
		}, block(address))
	}
	expect(t, apply(t, side("a", func() { meet <- struct{}{} }), side("b", func() { <-meet })), "a changed meet", "b changed meet")
}

func TestDestroyReversesOrderAndSkips(t *testing.T) {
	var w world
	g := graph(t, w.simple(block("a")), w.simple(block("b", "a"), errBroken), w.simple(block("c", "b")))
	expect(t, g.PlanDestroy(t.Context(), false, nil), "c changed c", "b changed b", "a changed a")
	expect(t, g.Destroy(t.Context(), false, nil), "c changed c", "b failed", "a skipped")
	w.expect(t, "c", "b")
}

func TestCancellation(t *testing.T) {
	var w world
	ctx, cancel := context.WithCancelCause(t.Context())
	a := node(func(_ int, p *change.Plan) {
		p.Add("a", "", w.change("first"), change.Change{Summary: "long", Do: func(ctx context.Context) error {
			cancel(errBroken)
			return ctx.Err()
		}})
		p.Add("b", "", w.change("never"))
	}, Block{Address: "a", IgnoreFailure: true, Retries: 5}, block("b"))
	c := w.simple(block("c"))
	c.After = []*Node{a}
	result := graph(t, a, c).Apply(ctx, nil)
	expect(t, result, "a skipped first", "b skipped", "c skipped")
	w.expect(t, "first")
	if !errors.Is(result.Interrupted, errBroken) {
		t.Errorf("interrupted by %v", result.Interrupted)
	}
	for i, b := range result.Outcomes {
		if partly := strings.Contains(b.Err.Error(), "partly made"); partly != (i == 0) {
			t.Errorf("%s: %v", b.Address, b.Err)
		}
	}
}

func TestPanicIsAFailure(t *testing.T) {
	inChange := node(func(_ int, p *change.Plan) { p.Add("a", "", change.Change{Summary: "no Do"}) }, block("a"))
	inPlan := node(func(int, *change.Plan) { panic("oops") }, block("b"), block("c"))
	expect(t, apply(t, inChange, inPlan), "a failed", "b failed", "c failed")
}

func TestEvents(t *testing.T) {
	var kinds []EventKind
	graph(t, node(func(_ int, p *change.Plan) {
		p.Add("a", "", change.Change{Summary: "copy", Do: func(ctx context.Context) error {
			change.Report(ctx, change.Progress{Done: 1})
			return nil
		}})
	}, block("a"))).Apply(t.Context(), func(e Event) { kinds = append(kinds, e.Kind) })
	if want := []EventKind{StepBegan, StepEnded, StepBegan, StepProgressed, StepEnded, BlockEnded}; !slices.Equal(kinds, want) {
		t.Errorf("got %v, want %v", kinds, want)
	}
}
