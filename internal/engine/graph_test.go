package engine

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/test/advice"
)

var errBroken = errors.New("broken")

func TestNeedsOrderNodes(t *testing.T) {
	var w world
	apply(t, w.simple(block("c", "b")), w.simple(block("b", "a", "b", "untargeted")), w.simple(block("a")))
	w.expect(t, "a", "b", "c")
}

func TestCycleNamesBlocks(t *testing.T) {
	_, err := NewGraph([]*Node{node(nil, block("s1"), block("s2", "key")), node(nil, block("key", "s1"))})
	if err == nil || !strings.Contains(err.Error(), "s2 needs key, and key needs s1") {
		t.Fatalf("got %v", err)
	}
	advice.Words("remove one of these dependencies").In(t, err.Error())
	graph(t, node(nil, block("s1"), block("s2")), node(nil, block("key", "s1")))
	graph(t, node(nil, block("s1"), block("s2", "key")), node(nil, block("key")))
}

func TestAfterOrdersButNeverSkips(t *testing.T) {
	var w world
	a, b := w.simple(block("a"), errBroken), w.simple(block("b"))
	b.After = []*Node{a}
	expect(t, apply(t, b, a), "a failed", "b changed b")
	w.expect(t, "a", "b")
}

func TestAfterYieldsToNeeds(t *testing.T) {
	var w world
	a, b, c := w.simple(block("a")), w.simple(block("b", "a")), w.simple(block("c", "b"))
	a.After = []*Node{c, a, node(nil)}
	apply(t, a, b, c)
	w.expect(t, "a", "b", "c")
}

// Looking at each need of each block would not end within the test's timeout.
func TestHugeNodeStaysLinear(t *testing.T) {
	const size = 100_000
	var w world
	needs := make([]string, size)
	for i := range needs {
		needs[i] = strconv.Itoa(i)
	}
	blocks := make([]Block, size)
	for i := range blocks {
		blocks[i] = Block{Address: "key" + needs[i], Base: "key", Needs: needs}
	}
	keys := node(func(_ int, p *change.Plan) {
		for _, b := range blocks {
			p.Fail(b.Address, errBroken)
		}
	}, blocks...)
	g := graph(t, w.simple(block(needs[size-1]), errBroken), keys)
	if last := g.Apply(t.Context(), nil).Outcomes[size]; last.Status != Skipped {
		t.Errorf("apply: got %+v", last)
	}
	if last := g.Destroy(t.Context(), false, nil).Outcomes[size]; last.Status != Skipped {
		t.Errorf("destroy: got %+v", last)
	}
}
