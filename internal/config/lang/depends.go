package lang

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// dependsOn gives the node an edge for each plain reference in a depends_on,
// which needs no value to be built, and returns the parts that need evaluating.
func (s scope) dependsOn(expr hclsyntax.Expression) (computed []hclsyntax.Expression) {
	items := []hclsyntax.Expression{expr}
	if list, ok := expr.(*hclsyntax.TupleConsExpr); ok {
		items = list.Exprs
	}
	for _, item := range items {
		if a, ok := s.plainReference(item); ok {
			s.after(a, item.Range())
			continue
		}
		s.expression(item)
		computed = append(computed, item)
	}
	return computed
}

func (s scope) plainReference(expr hclsyntax.Expression) (a address, ok bool) {
	reference, ok := expr.(*hclsyntax.ScopeTraversalExpr)
	if !ok {
		return a, false
	}
	t := reference.Traversal
	a.kind = t.RootName()
	a.label, ok = step(t, 1)
	a.key, a.keyed = step(t, 2)
	return a, ok && len(t) <= 3 && s.loader.kinds[a.kind] != nil
}

// after orders the node after the block at an address.
func (s scope) after(a address, at hcl.Range) {
	k := s.loader.kinds[a.kind]
	switch {
	case k == nil:
		s.unresolved(at, "Unknown block type", "There is no block type named %q.%s", a.kind, Suggest(a.kind, sortedKeys(s.loader.kinds)))
	case !k.referable():
		s.unresolved(at, "Invalid reference", "A %s block cannot be referred to.", a.kind)
	default:
		if to := s.block(k, a.label, at); to != nil {
			s.node.edges = append(s.node.edges, edge{to: to, at: at, ordering: true, key: a.key, keyed: a.keyed})
		}
	}
}

// computedDependencies adds the edges of the parts of depends_on that are
// address strings, or expressions that give references.
func (l *loader) computedDependencies(n *node) {
	s := scope{loader: l, node: n}
	seen := map[address]bool{}
	for _, ctx := range n.instances.all() {
		l.problems.instance++
		for _, expr := range n.body.dependsOn {
			v, ok := l.value(expr, ctx, false)
			if !ok {
				n.failed = true
				return
			}
			addresses, ok := addressesIn(v)
			if !ok {
				s.refuse(expr.Range(), "Invalid depends_on", `depends_on is a list of blocks, such as [TYPE.name, TYPE["any label"]].`)
				return
			}
			for _, a := range addresses {
				if !seen[a] && !n.invalid {
					seen[a] = true
					s.after(a, expr.Range())
				}
			}
		}
	}
}

func addressesIn(v cty.Value) (addresses []address, ok bool) {
	if v.IsMarked() {
		return nil, false
	}
	if v.IsNull() {
		return nil, true
	}
	text, ok := Reference(v)
	if !ok && v.Type() == cty.String {
		text, ok = v.AsString(), true
	}
	if ok {
		a, ok := parseAddress(text)
		return []address{a}, ok
	}
	if !v.CanIterateElements() {
		return nil, false
	}
	for _, element := range v.Elements() {
		found, ok := addressesIn(element)
		if !ok {
			return nil, false
		}
		addresses = append(addresses, found...)
	}
	return addresses, true
}

// checkInstance reports whether the instance that an edge names exists.
func (l *loader) checkInstance(e edge) bool {
	if !e.keyed {
		return true
	}
	_, found := slices.BinarySearch(e.to.keys, e.key)
	switch {
	case e.to.keys == nil:
		l.problems.errorf(e.at, "Invalid depends_on", "%s has no for_each, so name the whole block, with nothing after it.", e.to.address)
	case !found:
		l.problems.errorf(e.at, "Unknown instance", "%s has no instance %q.%s", e.to.address, e.key, Suggest(e.key, e.to.keys))
	}
	return found
}
