package lang

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// large is the number of elements at which a collection gets special care.
const large = 256

// prepare readies a parsed expression for evaluation. It reports unknown
// functions, which try() or an empty for_each would hide, and replaces the
// parts that HCL evaluates too slowly or too strictly.
func prepare(expr hclsyntax.Expression, functions map[string]function.Function) hcl.Diagnostics {
	var conditionals []*hclsyntax.ConditionalExpr
	diags := hclsyntax.VisitAll(expr, func(n hclsyntax.Node) hcl.Diagnostics {
		switch n := n.(type) {
		case *hclsyntax.ConditionalExpr:
			conditionals = append(conditionals, n)
		case *hclsyntax.TemplateExpr:
			for i, part := range n.Parts {
				if _, plain := part.(*hclsyntax.LiteralValueExpr); !plain {
					n.Parts[i] = asText(part)
				}
			}
		case *hclsyntax.ForExpr:
			if n.KeyExpr != nil {
				n.KeyExpr = asText(n.KeyExpr)
			}
		case *hclsyntax.ObjectConsExpr:
			for i, item := range n.Items {
				n.Items[i].ValueExpr = folded(item.ValueExpr)
				if key, ok := item.KeyExpr.(*hclsyntax.ObjectConsKeyExpr); ok {
					key.Wrapped = folded(key.Wrapped)
				}
			}
		case *hclsyntax.FunctionCallExpr:
			if _, ok := functions[n.Name]; !ok {
				return hcl.Diagnostics{errorAt(n.NameRange, "Unknown function",
					"There is no function named %q.%s", n.Name, Suggest(n.Name, sortedKeys(functions)))}
			}
			if n.Name == "lookup" && len(n.Args) >= 2 && !n.ExpandFinal {
				n.Args[0] = lookupMap{&hclsyntax.ParenthesesExpr{Expression: n.Args[0], SrcRange: n.Args[0].Range()}, n.Args[1]}
			}
		}
		return nil
	})
	for _, c := range conditionals {
		// A node cannot be swapped without knowing its parent, so it is made to
		// pass its true branch through: an unknown false branch converts nothing.
		original := *c
		c.Condition = literal(cty.True, c.Condition)
		c.TrueResult = conditional{&hclsyntax.ParenthesesExpr{Expression: &original, SrcRange: c.SrcRange}, &original}
		c.FalseResult = literal(cty.DynamicVal, c.FalseResult)
	}
	return diags
}

func literal(v cty.Value, at hclsyntax.Expression) hclsyntax.Expression {
	return &hclsyntax.LiteralValueExpr{Val: v, SrcRange: at.Range()}
}

// folded turns a string without interpolation, which HCL treats as a template,
// into its value.
func folded(expr hclsyntax.Expression) hclsyntax.Expression {
	if t, ok := expr.(*hclsyntax.TemplateExpr); ok && t.IsStringLiteral() {
		if v := t.Parts[0].(*hclsyntax.LiteralValueExpr).Val; v.Type() == cty.String {
			return literal(v, t)
		}
	}
	return expr
}

// textual is an expression that HCL will convert to a string, and converts a number
// before HCL does so slowly.
type textual struct{ *hclsyntax.ParenthesesExpr }

func asText(expr hclsyntax.Expression) textual {
	return textual{&hclsyntax.ParenthesesExpr{Expression: expr, SrcRange: expr.Range()}}
}

func (t textual) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	v, diags := t.Expression.Value(ctx)
	if v.Type() == cty.Number {
		v, _ = Convert(v, cty.String) // any number converts
	}
	return v, diags
}

// lookupMap is the first argument of lookup, cut down to the key that is looked
// up. cty walks every argument of every call, which for each of a map's keys in
// turn would take quadratic time.
type lookupMap struct {
	*hclsyntax.ParenthesesExpr
	key hclsyntax.Expression
}

func (m lookupMap) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	v, diags := m.Expression.Value(ctx)
	plain, marks := v.Unmark()
	if ty := v.Type(); plain.IsNull() || !plain.IsKnown() || !ty.IsMapType() && !ty.IsObjectType() || plain.LengthInt() <= large {
		return v, diags
	}
	key, _ := m.key.Value(ctx)
	name, ok := asString(key)
	if !ok {
		return v, diags
	}
	entries := map[string]cty.Value{}
	if element, found := member(plain, name); found {
		entries[name] = element
	}
	return cty.ObjectVal(entries).WithMarks(marks), diags
}

// conditional is HCL's, except that it does not look for a type common to both
// results where one holds blocks, whose types differ with the attributes that
// they set, or is large, since the search takes quadratic time.
type conditional struct {
	// The parentheses let HCL's walkers reach the original.
	*hclsyntax.ParenthesesExpr
	original *hclsyntax.ConditionalExpr
}

func (c conditional) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	e := *c.original
	condition, diags := e.Condition.Value(ctx)
	if diags.HasErrors() || !condition.IsKnown() {
		return cty.DynamicVal, diags
	}
	e.Condition = literal(condition, e.Condition)
	taken, other := &e.TrueResult, &e.FalseResult
	if plain, _ := condition.Unmark(); plain.RawEquals(cty.False) || plain.RawEquals(cty.StringVal("false")) || plain.RawEquals(cty.StringVal("0")) {
		taken, other = other, taken
	}
	result, diags := (*taken).Value(ctx)
	if diags.HasErrors() {
		return cty.DynamicVal, diags
	}
	alternative := cty.DynamicVal
	if unifiable(result) {
		if v, diags := (*other).Value(ctx); !diags.HasErrors() && unifiable(v) {
			alternative = v
		}
	}
	*taken, *other = literal(result, *taken), literal(alternative, *other)
	return e.Value(ctx)
}

func unifiable(v cty.Value) bool {
	v, _ = v.Unmark()
	if v.IsNull() || !v.IsKnown() || !v.CanIterateElements() {
		return true
	}
	if _, isBlock := Reference(v); isBlock || v.LengthInt() > large {
		return false
	}
	for _, element := range v.Elements() {
		if !unifiable(element) {
			return false
		}
	}
	return true
}

// suggestMembers adds "did you mean" to errors about the missing attribute or
// key of a reference.
func suggestMembers(diags hcl.Diagnostics, expr hclsyntax.Expression, ctx *hcl.EvalContext) {
	for _, d := range diags {
		if d.Subject == nil || strings.Contains(d.Detail, "Did you mean") {
			continue
		}
		if e, ok := d.Expression.(*hclsyntax.IndexExpr); ok && d.Summary == "Invalid index" {
			collection, _ := e.Collection.Value(d.EvalContext)
			key, _ := e.Key.Value(d.EvalContext)
			if name, ok := asString(key); ok {
				d.Detail += Suggest(name, memberNames(collection))
			}
			continue
		}
		for _, t := range hclsyntax.Variables(expr) {
			for i := 1; i < len(t); i++ {
				if name, ok := step(t, i); ok && t[i].SourceRange() == *d.Subject {
					parent, _ := t[:i].TraverseAbs(ctx)
					d.Detail += Suggest(name, memberNames(parent))
				}
			}
		}
	}
}

func memberNames(v cty.Value) (names []string) {
	if ty := v.Type(); v.IsMarked() || v.IsNull() || !v.IsKnown() || !ty.IsObjectType() && !ty.IsMapType() {
		return nil
	}
	for key := range v.Elements() {
		names = append(names, key.AsString())
	}
	return names
}
