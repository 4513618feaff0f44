package lang

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// scope resolves the names in the expressions of one node, and gives it edges.
type scope struct {
	loader *loader
	node   *node
	// iterators are `each` and those of the enclosing dynamic blocks.
	iterators []string
	// secret says that the expression is that of a Secret attribute.
	secret bool
}

func (s scope) with(iterator string) scope {
	s.iterators = append(slices.Clip(s.iterators), iterator)
	return s
}

// refuse reports an error that leaves the node's expressions usable.
func (s scope) refuse(at hcl.Range, summary, format string, args ...any) {
	s.loader.problems.errorf(at, summary, format, args...)
	s.node.failed = true
}

// unresolved reports a name that evaluation would only report again.
func (s scope) unresolved(at hcl.Range, summary, format string, args ...any) {
	s.refuse(at, summary, format, args...)
	s.abandon()
}

func (s scope) abandon() { s.node.failed, s.node.invalid = true, true }

func (s scope) expression(expr hclsyntax.Expression) {
	if _, literal := expr.(*hclsyntax.LiteralValueExpr); literal {
		return
	}
	if !s.loader.problems.add(s.loader.evaluator.prepare(expr, s.node.dir.functions)...) {
		s.abandon()
	}
	for _, traversal := range hclsyntax.Variables(expr) {
		if s.loader.problems.full() {
			return
		}
		s.reference(traversal)
	}
}

func (s scope) reference(t hcl.Traversal) {
	root, at := t.RootName(), t.SourceRange()
	name, named := step(t, 1)
	switch k := s.loader.kinds[root]; {
	case slices.Contains(s.iterators, root):
		if named && name != "key" && name != "value" {
			s.unresolved(at, "Unknown attribute", "%s has only key and value.%s", root, Suggest(name, []string{"key", "value"}))
		}
	case root == "each":
		s.unresolved(at, "Reference to each without for_each",
			"each can be used only inside a block that has for_each, and not in for_each itself.")
	case s.loader.refused[root] || s.loader.refused[root+"."+name]:
		s.abandon()
	case root == "path":
		if name != "module" {
			s.unresolved(at, "Unknown attribute", "path has only path.module, the directory of this file.")
		}
	case root == "var":
		if named && s.loader.variables[name] == nil {
			s.unresolved(at, "Unknown variable", "No variable named %q is declared.%s", name, Suggest(name, sortedKeys(s.loader.variables)))
		}
	case root == "local":
		s.referToLocal(name, named, at)
	case k != nil && k.referable() && named:
		if to := s.block(k, name, at); to != nil {
			s.need(to, at)
		}
	case k != nil && k.referable():
		s.referToAll(k, at)
	default:
		s.unknownRoot(t)
	}
}

// step returns the name in step i of a traversal, be it .name or ["name"].
func step(t hcl.Traversal, i int) (string, bool) {
	if i >= len(t) {
		return "", false
	}
	switch s := t[i].(type) {
	case hcl.TraverseAttr:
		return cty.NormalizeString(s.Name), true
	case hcl.TraverseIndex:
		return AsString(s.Key)
	}
	return "", false
}

func (s scope) need(to *node, at hcl.Range) {
	to.referred = true
	s.node.edges = append(s.node.edges, edge{to: to, at: at})
}

func (s scope) referToLocal(name string, named bool, at hcl.Range) {
	switch to := s.loader.locals[name]; {
	case !named:
		s.unresolved(at, "Invalid reference", "A local is referred to by a fixed name: local.NAME.")
	case to == nil:
		s.unresolved(at, "Unknown local", "No local named %q is defined.%s", name, Suggest(name, sortedKeys(s.loader.locals)))
	default:
		s.need(to, at)
	}
}

func (s scope) block(k *kind, label string, at hcl.Range) *node {
	to := k.byLabel[label]
	switch {
	case to != nil:
	case s.loader.refused[k.schema.Name+"."+label]:
		s.abandon()
	default:
		s.unresolved(at, "Unknown block", "No %s named %q is declared.%s", k.schema.Name, label, Suggest(label, sortedKeys(k.byLabel)))
	}
	return to
}

// referToAll handles a label that is not known before evaluation. A block that
// does this with its own kind sees only the others.
func (s scope) referToAll(k *kind, at hcl.Range) {
	if s.node.kind == k && len(k.blocks) > 1 {
		for _, other := range k.blocks {
			if other != s.node {
				s.need(other, at)
			}
		}
		return
	}
	if k.all == nil {
		k.all = &node{address: "every " + k.schema.Name, kind: k}
		all := scope{loader: s.loader, node: k.all}
		for _, block := range k.blocks {
			all.need(block, at)
		}
	}
	s.need(k.all, at)
}

func (s scope) unknownRoot(t hcl.Traversal) {
	root, at := t.RootName(), t.SourceRange()
	known := append([]string{"var", "local", "each", "path"}, s.iterators...)
	for name, k := range s.loader.kinds {
		if k.referable() {
			known = append(known, name)
		}
	}
	hint := Suggest(root, known)
	switch {
	case s.loader.kinds[root] != nil:
		s.unresolved(at, "Invalid reference", "A %s block cannot be referred to.", root)
		return
	case root == "output" && len(t) > 1:
		s.unresolved(at, "Invalid reference", "An output cannot be referred to. Put its value in a local, and refer to that from both places.")
		return
	case s.loader.variables[root] != nil:
		hint = ` Did you mean "var.` + root + `"?`
	case s.loader.locals[root] != nil:
		hint = ` Did you mean "local.` + root + `"?`
	case terraformReferenceAdvice[root] != "" && len(t) > 1:
		hint = " " + terraformReferenceAdvice[root]
	case s.secret && (len(t) == 1 || hint == ""):
		// The name is likely to be the secret itself, without its quotes.
		s.unresolved(at, "Unknown name", "This is not the name of anything. Text needs double quotes.")
		return
	case hint == "" || len(t) == 1:
		hint += " Text needs double quotes."
	}
	s.unresolved(at, "Unknown name", "There is nothing named %q.%s", root, hint)
}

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
