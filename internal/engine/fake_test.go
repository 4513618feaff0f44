package engine

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/etcdform/etcdform/internal/change"
)

// A fake plans with a function that is told which plan this is, from 1.
type fake struct {
	plan  func(call int, p *change.Plan)
	calls int
}

func (f *fake) Plan(context.Context) (p change.Plan) {
	f.calls++
	if f.plan != nil {
		f.plan(f.calls, &p)
	}
	return p
}

func (f *fake) Destroy(ctx context.Context, _ bool) change.Plan { return f.Plan(ctx) }

func node(plan func(int, *change.Plan), blocks ...Block) *Node {
	return &Node{Resource: &fake{plan: plan}, Blocks: blocks}
}

func block(address string, needs ...string) Block {
	return Block{Address: address, Base: address, Needs: needs}
}

// A world remembers the changes that were started.
type world struct {
	mu      sync.Mutex
	started []string
}

// change returns one that gives errs in turn, and then succeeds.
func (w *world) change(summary string, errs ...error) change.Change {
	return change.Change{Summary: summary, Do: func(context.Context) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		before := w.count(summary)
		w.started = append(w.started, summary)
		if before < len(errs) {
			return errs[before]
		}
		return nil
	}}
}

func (w *world) count(summary string) (n int) {
	for _, s := range w.started {
		if s == summary {
			n++
		}
	}
	return n
}

// simple returns a node of one block, with one change named after it.
func (w *world) simple(b Block, errs ...error) *Node {
	return node(func(_ int, p *change.Plan) { p.Add(b.Address, "", w.change(b.Address, errs...)) }, b)
}

func (w *world) expect(t *testing.T, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, w.started); diff != "" {
		t.Errorf("changes started (-want +got):\n%s", diff)
	}
}

func disruptive(c change.Change) change.Change { c.Disrupts = true; return c }

func shared(c change.Change) change.Change { c.Shared = c.Summary; return c }

func graph(t *testing.T, nodes ...*Node) *Graph {
	t.Helper()
	g, err := NewGraph(nodes)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func apply(t *testing.T, nodes ...*Node) *Result {
	t.Helper()
	return graph(t, nodes...).Apply(t.Context(), nil)
}

// expect takes outcomes as "ADDRESS STATUS STEP...".
func expect(t *testing.T, r *Result, want ...string) {
	t.Helper()
	var got []string
	for _, o := range r.Outcomes {
		words := []string{o.Address, string(o.Status)}
		for _, s := range o.Steps {
			if s.Disruption > 0 {
				s.Summary += fmt.Sprintf("#%d", s.Disruption)
			}
			words = append(words, s.Summary)
		}
		got = append(got, strings.Join(words, " "))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("outcomes (-want +got):\n%s", diff)
	}
}

func expectPlans(t *testing.T, n *Node, want int) {
	t.Helper()
	if got := n.Resource.(*fake).calls; got != want {
		t.Errorf("%s was planned %d times, want %d", n.Blocks[0].Address, got, want)
	}
}
