package lang

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// value evaluates an expression, and reports whether that gave a known value.
// With secret set, errors say nothing of the values involved.
func (l *loader) value(expr hclsyntax.Expression, ctx *hcl.EvalContext, secret bool) (cty.Value, bool) {
	v, _, ok := l.markedValue(expr, ctx, secret)
	return v, ok
}

// markedValue also reports whether any part of the value is sensitive.
func (l *loader) markedValue(expr hclsyntax.Expression, ctx *hcl.EvalContext, secret bool) (v cty.Value, marked, ok bool) {
	l.evaluator.surprises = nil
	v, diags := evaluateSafely(expr, ctx)
	if surprises := l.evaluator.surprises; len(surprises) > 0 {
		l.problems.add(warningsAbout(surprises, expr.Range(), secret || involvesSecrets(expr, ctx))...)
	}
	if len(diags) > 0 {
		diags = outermostLoop(diags)
		if secret || involvesSecrets(expr, ctx) {
			withhold(diags)
		}
		suggestMembers(diags, expr, ctx)
		if !l.problems.add(diags...) {
			return cty.DynamicVal, false, false
		}
	}
	if known, marked := knownAndMarked(v); known {
		return v, marked, true
	}
	// Unknown values stand for what already has an error.
	if l.problems.errors == 0 && !l.outputsOnly {
		l.problems.errorf(expr.Range(), "Invalid value", "The value of this expression cannot be determined.")
	}
	return cty.DynamicVal, false, false
}

// evaluateSafely turns a panic, which is how cty refuses some combinations of
// values, into an error. Its text could show a value, and is dropped.
func evaluateSafely(expr hclsyntax.Expression, ctx *hcl.EvalContext) (v cty.Value, diags hcl.Diagnostics) {
	defer func() {
		if recover() != nil {
			problem := errorAt(expr.Range(), "Invalid expression", "These values cannot be combined in this way.")
			v, diags = cty.DynamicVal, hcl.Diagnostics{problem}
		}
	}()
	return expr.Value(ctx)
}

// skips reports whether a partial load goes without an attribute, because it is
// optional and cannot be evaluated. Its known parts may still be secrets.
func (l *loader) skips(t *BlockType, name string, expr hclsyntax.Expression, ctx *hcl.EvalContext) bool {
	if !l.outputsOnly && (!l.partial || !slices.Contains(t.Optional, name)) {
		return false
	}
	v, diags := evaluateSafely(expr, ctx)
	l.files.addSecrets(v, false)
	return diags.HasErrors() || !v.IsWhollyKnown()
}

func (l *loader) evaluateLocal(n *node) {
	if l.partial {
		// What is unknown becomes an error only where an attribute needs it.
		if v, diags := evaluateSafely(n.local, l.context(n)); diags.HasErrors() {
			n.value = cty.DynamicVal
			return
		} else if checkSize(v) == nil {
			n.value = v
			return
		}
	}
	v, ok := l.value(n.local, l.context(n), false)
	if err := checkSize(v); err != nil {
		l.problems.errorf(n.header, "Value too large", "%s is %s.", n.address, err)
		ok = false
	}
	n.value, n.failed = v, n.failed || !ok
}

// expand finds the instances of a block, and what they depend on.
func (l *loader) expand(n *node) {
	if !n.isBlock() || n.invalid {
		return
	}
	n.instances = l.repeat(n.body, l.context(n))
	if n.instances == nil {
		n.failed, n.invalid = true, true
	} else if len(n.body.dependsOn) > 0 && !l.outputsOnly {
		l.computedDependencies(n)
	}
}

func (l *loader) evaluateBlock(n *node) {
	if n.instances.unknown {
		n.value = cty.DynamicVal
		l.files.unexpanded[n.kind.schema.Name] = append(l.files.unexpanded[n.kind.schema.Name], n.address)
		return
	}
	usable := !n.failed
	repeated := n.body.forEach != nil
	values := map[string]cty.Value{}
	if repeated {
		n.keys = make([]string, 0, len(n.instances.keys))
	}
	meter := l.evaluator.meter(len(n.instances.keys))
	for key, ctx := range n.instances.all() {
		if !meter.next() {
			l.problems.add(loopTooLarge(n.header))
			n.failed = true
			return
		}
		l.problems.instance++
		b := &Block{
			Type: n.kind.schema.Name, Label: n.label, Name: n.label, Address: n.address, Base: n.address,
			Range: n.header, Dir: n.dir.path, DependsOn: n.blocks,
		}
		if repeated {
			b.Name = key.AsString()
			b.Address += index(b.Name)
			n.keys = append(n.keys, b.Name)
		}
		var exposed map[string]cty.Value
		if n.referred {
			exposed = map[string]cty.Value{"name": cty.StringVal(b.Name)}
		}
		if l.fill(b, n.body, ctx, exposed) && usable {
			l.blocks = append(l.blocks, b)
			l.derive(b, n.kind.schema, exposed)
		} else {
			n.failed = true
		}
		if l.problems.full() {
			return
		}
		for _, a := range b.Attributes {
			meter.text += int64(textLength(a.Value))
		}
		if n.referred {
			exposed[idAttribute] = cty.StringVal(b.Address)
			n.value = cty.ObjectVal(exposed)
			values[b.Name] = n.value
		}
	}
	if repeated {
		n.value = cty.ObjectVal(values)
	}
}

// derive adds the attributes that follow from b to those that a reference can read.
func (l *loader) derive(b *Block, t *BlockType, exposed map[string]cty.Value) {
	if exposed == nil || t.Derive == nil || l.underived {
		return
	}
	for _, a := range t.Derive(b) {
		if a.Sensitive {
			a.Value = a.Value.Mark(sensitive{})
		}
		exposed[a.Name], l.derived = a.Value, true
	}
}

// fill evaluates the attributes and nested blocks of b. Unless exposed is nil, it
// gets the attributes that a reference can read, with their marks.
func (l *loader) fill(b *Block, body *body, ctx *hcl.EvalContext, exposed map[string]cty.Value) bool {
	ok := true
	b.Attributes = make([]Attribute, 0, len(body.attributes))
	for _, attr := range body.attributes {
		if l.skips(body.schema, attr.Name, attr.Expr, ctx) {
			a := Attribute{Name: attr.Name, Value: cty.DynamicVal, Range: attr.SrcRange}
			// A reference needs only the block's address, whatever else is unknown.
			v, _ := evaluateSafely(attr.Expr, ctx)
			if address, isBlock := Reference(v); isBlock {
				a.Value = cty.ObjectVal(map[string]cty.Value{idAttribute: cty.StringVal(address)})
			}
			b.Attributes = append(b.Attributes, a)
			if exposed != nil {
				exposed[attr.Name] = cty.DynamicVal
			}
			continue
		}
		secret := slices.Contains(body.schema.Secret, attr.Name)
		v, marked, known := l.markedValue(attr.Expr, ctx, secret)
		ok = ok && known
		if !known || v.IsNull() {
			continue
		}
		if secret {
			v = v.Mark(sensitive{})
		}
		if exposed != nil {
			exposed[attr.Name] = v
		}
		a := Attribute{Name: attr.Name, Value: v, Sensitive: secret || marked, Range: attr.SrcRange}
		if a.Sensitive {
			l.files.addSecrets(v, false)
			a.Value, _ = v.UnmarkDeep()
		}
		b.Attributes = append(b.Attributes, a)
	}
	for _, nested := range body.blocks {
		ok = l.fillNested(b, nested, ctx) && ok
	}
	return l.checkDuplicates(b.Blocks, body.schema) && ok
}

func (l *loader) fillNested(parent *Block, body *body, ctx *hcl.EvalContext) bool {
	instances := l.repeat(body, ctx)
	if instances == nil {
		return false
	}
	meter := l.evaluator.meter(len(instances.keys))
	for key, ctx := range instances.all() {
		if !meter.next() {
			l.problems.add(loopTooLarge(body.header))
			return false
		}
		b := &Block{Type: body.schema.Name, Label: body.label, Name: body.label, Range: body.header, Dir: parent.Dir}
		switch {
		case body.labels != nil:
			var ok bool
			if b.Label, ok = l.dynamicLabel(body.labels, ctx); !ok {
				return false
			}
			b.Name = b.Label
		case body.forEach != nil && !body.dynamic:
			b.Name = key.AsString()
		}
		if !l.fill(b, body, ctx, nil) {
			return false
		}
		parent.Blocks = append(parent.Blocks, b)
	}
	return true
}

func (l *loader) dynamicLabel(expr hclsyntax.Expression, ctx *hcl.EvalContext) (string, bool) {
	v, ok := l.value(expr, ctx, false)
	switch {
	case !ok:
		return "", false
	case v.ContainsMarked():
		l.problems.errorf(expr.Range(), "Invalid labels", "A label appears in output, so it cannot be sensitive.")
		return "", false
	}
	if list, err := Convert(v, cty.List(cty.String)); err == nil && !list.IsNull() && list.LengthInt() == 1 {
		if label, _ := AsString(list.Index(cty.Zero)); label != "" {
			return label, true
		}
	}
	l.problems.errorf(expr.Range(), "Invalid labels", "labels must be a list of one string that is not empty.")
	return "", false
}

func (l *loader) checkDuplicates(blocks []*Block, schema *BlockType) bool {
	if len(blocks) < 2 {
		return true
	}
	ok := true
	seen := map[[2]string]*Block{}
	for _, b := range blocks {
		t, key := schema.nested(b.Type), [2]string{b.Type, b.Name}
		if t.Single {
			key[1] = ""
		}
		switch first := seen[key]; {
		case first == nil:
			seen[key] = b
		case t.Single:
			l.problems.errorf(b.Range, "Duplicate block",
				"Only one %s block is allowed here, and there is one in %s.", b.Type, place(first.Range))
			ok = false
		case t.Labelled:
			l.problems.errorf(b.Range, "Duplicate block", "%s %q is already declared in %s.", b.Type, b.Name, place(first.Range))
			ok = false
		}
	}
	return ok
}
