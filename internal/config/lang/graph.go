package lang

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// node is something that is evaluated once, after its edges: a local, an output, a
// top-level block, or all the blocks of a kind.
type node struct {
	address, label string
	header         hcl.Range
	dir            *directory

	// local is set for a local, output for an output, body for a block, and none for a whole kind.
	local  hclsyntax.Expression
	output *Output
	kind   *kind
	// syntax is what body is compiled from.
	syntax *hclsyntax.Body
	body   *body

	edges []edge
	state state
	// referred says that an expression needs value.
	referred bool
	// failed says that this node, or one that it needs, has an error.
	failed bool
	// invalid says that the node's expressions cannot be evaluated.
	invalid bool

	value cty.Value
	// instances exist from when the node is expanded until it is evaluated.
	instances *repetition
	// keys are the sorted each keys; nil without for_each.
	keys []string
	// blocks are the sorted addresses of the blocks that the node needs.
	blocks []string
}

func (n *node) isBlock() bool { return n.body != nil }

type edge struct {
	to *node
	at hcl.Range
	// ordering says that the edge comes from depends_on, and needs no value.
	ordering bool
	// key is the instance that depends_on names, if keyed.
	key   string
	keyed bool
}

type state int

const (
	unvisited state = iota
	entered
	expanded
	evaluated
)

// frame is a node whose edges before next have been followed.
type frame struct {
	node *node
	next int
}

// evaluateAll walks the graph depth first, with a stack of its own because a
// chain of dependencies is as long as the files make it.
func (l *loader) evaluateAll() {
	var stack []frame
	for _, root := range l.nodes {
		if root.state == unvisited && l.startsFrom(root) {
			root.state = entered
			stack = append(stack, frame{node: root})
		}
		for len(stack) > 0 && !l.problems.full() {
			switch top := &stack[len(stack)-1]; {
			case top.next < len(top.node.edges):
				top.next++
				stack = l.follow(stack, top.node.edges[top.next-1])
			case top.node.state == entered:
				// Expanding adds the edges of a computed depends_on.
				top.node.state = expanded
				l.expand(top.node)
			default:
				l.evaluate(top.node)
				top.node.state = evaluated
				stack = stack[:len(stack)-1]
			}
		}
	}
}

func (l *loader) follow(stack []frame, e edge) []frame {
	switch e.to.state {
	case unvisited:
		e.to.state = entered
		return append(stack, frame{node: e.to})
	case entered, expanded:
		l.reportCycle(stack, e)
	}
	return stack
}

func (l *loader) reportCycle(stack []frame, closing edge) {
	const shown = 20
	cycle := stack[slices.IndexFunc(stack, func(f frame) bool { return f.node == closing.to }):]
	var chain []string
	for i, f := range cycle {
		f.node.failed = true
		switch {
		case i < shown/2 || i >= len(cycle)-shown/2:
			chain = append(chain, f.node.address)
		case i == shown/2:
			chain = append(chain, "...")
		}
	}
	l.problems.errorf(closing.at, "Dependency cycle", "Each of these needs the next, so none can come first: %s -> %s.",
		strings.Join(chain, " -> "), closing.to.address)
}

func (l *loader) evaluate(n *node) {
	l.inherit(n)
	switch {
	case n.invalid:
	case n.local != nil:
		l.evaluateLocal(n)
	case n.output != nil:
		l.evaluateOutput(n)
	case n.isBlock():
		l.evaluateBlock(n)
	default:
		blocks := map[string]cty.Value{}
		for _, e := range n.edges {
			blocks[e.to.label] = e.to.result()
		}
		n.value = cty.ObjectVal(blocks)
	}
	n.edges, n.instances = nil, nil
	if n.isBlock() {
		*n.body = body{}
	}
}

// inherit gives n the failures and the blocks of the nodes that n needs.
func (l *loader) inherit(n *node) {
	var lists [][]string
	seen := map[*node]bool{}
	for _, e := range n.edges {
		if e.to.failed || !l.checkInstance(e) {
			n.failed = true
		}
		switch {
		case seen[e.to]:
		case e.to.isBlock() && e.to.kind.schema.Passive:
		case e.to.isBlock():
			lists = append(lists, []string{e.to.address})
		case len(e.to.blocks) > 0:
			lists = append(lists, e.to.blocks)
		}
		seen[e.to] = true
	}
	if len(lists) == 1 {
		// Thousands of blocks may need one local that refers to thousands of others.
		n.blocks = lists[0]
		return
	}
	n.blocks = slices.Concat(lists...)
	slices.Sort(n.blocks)
	n.blocks = slices.Clip(slices.Compact(n.blocks))
}

// result is unknown for a failed node. HCL evaluates around unknown values
// without complaint, and so finds only the errors that are independent.
func (n *node) result() cty.Value {
	if n.failed || n.state != evaluated {
		return cty.DynamicVal
	}
	return n.value
}

// context holds only what n refers to, so that its cost does not grow with the
// size of the configuration.
func (l *loader) context(n *node) *hcl.EvalContext {
	roots := map[string]cty.Value{
		"var":  l.vars,
		"path": n.dir.paths,
	}
	members := map[string]map[string]cty.Value{}
	for _, e := range n.edges {
		root := "local"
		if e.to.kind != nil {
			root = e.to.kind.schema.Name
		}
		switch {
		case e.ordering:
		case e.to.kind != nil && e.to == e.to.kind.all:
			roots[root] = e.to.result()
		case members[root] == nil:
			members[root] = map[string]cty.Value{e.to.label: e.to.result()}
		default:
			members[root][e.to.label] = e.to.result()
		}
	}
	for root, values := range members {
		if _, whole := roots[root]; !whole {
			roots[root] = cty.ObjectVal(values)
		}
	}
	return &hcl.EvalContext{Variables: roots, Functions: n.dir.functions}
}
