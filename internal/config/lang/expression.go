package lang

import (
	"cmp"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// large is the number of elements above which cty takes too long to unify types.
const large = 256

// prepare readies a parsed expression for evaluation. It reports unknown functions, which try() or an empty for_each
// would hide, and replaces HCL's conditionals, for expressions and arithmetic with ours.
func (e *evaluator) prepare(expr hclsyntax.Expression, functions functionTable) hcl.Diagnostics {
	var conditionals []*hclsyntax.ConditionalExpr
	var loops []*hclsyntax.ForExpr
	diags := hclsyntax.VisitAll(expr, func(n hclsyntax.Node) hcl.Diagnostics {
		switch n := n.(type) {
		case *hclsyntax.ConditionalExpr:
			conditionals = append(conditionals, n)
		case *hclsyntax.ForExpr:
			loops = append(loops, n)
		case *hclsyntax.BinaryOpExpr:
			n.Op = cmp.Or(checkedOperations[n.Op], n.Op)
		case *hclsyntax.UnaryOpExpr:
			n.Op = cmp.Or(checkedOperations[n.Op], n.Op)
		case *hclsyntax.ObjectConsExpr:
			return warnOfRepeatedKeys(n)
		case *hclsyntax.FunctionCallExpr:
			if _, ok := functions[n.Name]; !ok {
				return hcl.Diagnostics{errorAt(n.NameRange, "Unknown function",
					"There is no function named %q.%s", n.Name, Suggest(n.Name, sortedKeys(functions)))}
			}
		}
		return nil
	})
	for _, c := range conditionals {
		// A node cannot be swapped without knowing its parent, so the node is made
		// to pass its true branch through: an unknown false branch converts nothing.
		original := *c
		c.Condition = literal(cty.True, c.Condition)
		c.TrueResult = intercept(&original, conditional)
		c.FalseResult = literal(cty.DynamicVal, c.FalseResult)
	}
	for _, loop := range loops {
		e.meterLoop(loop)
	}
	return diags
}

// warnOfRepeatedKeys finds the first constant key that an object has twice. The snippet shows the key, unless it is secret.
func warnOfRepeatedKeys(object *hclsyntax.ObjectConsExpr) hcl.Diagnostics {
	lines := make(map[string]int, len(object.Items))
	for _, item := range object.Items {
		name, constant := constantKey(item.KeyExpr)
		at := item.KeyExpr.Range()
		if first, repeated := lines[name]; constant && repeated {
			return hcl.Diagnostics{warningAt(at, repeatedKey.summary, "This key is also in line %d. %s", first, repeatedKey.advice)}
		}
		if constant {
			lines[name] = at.Start.Line
		}
	}
	return nil
}

func constantKey(expr hclsyntax.Expression) (string, bool) {
	key, ok := expr.(*hclsyntax.ObjectConsKeyExpr)
	if !ok {
		return "", false
	}
	if template, ok := key.Wrapped.(*hclsyntax.TemplateExpr); ok && template.IsStringLiteral() {
		return AsString(template.Parts[0].(*hclsyntax.LiteralValueExpr).Val)
	}
	name := hcl.ExprAsKeyword(key)
	return name, name != ""
}

func literal(v cty.Value, at hclsyntax.Expression) hclsyntax.Expression {
	return &hclsyntax.LiteralValueExpr{Val: v, SrcRange: at.Range()}
}

type interceptor func(hclsyntax.Expression, *hcl.EvalContext) (cty.Value, hcl.Diagnostics)

// intercepted is an expression that an interceptor evaluates.
type intercepted struct {
	// The parentheses let HCL's walkers reach the original.
	*hclsyntax.ParenthesesExpr
	evaluate interceptor
}

func intercept(expr hclsyntax.Expression, evaluate interceptor) hclsyntax.Expression {
	return intercepted{&hclsyntax.ParenthesesExpr{Expression: expr, SrcRange: expr.Range()}, evaluate}
}

func (i intercepted) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	return i.evaluate(i.Expression, ctx)
}

// conditional evaluates HCL's conditional, except that it does not unify the types of
// the two results if one holds blocks or is large. The types of blocks differ with
// the attributes that are set, and unifying takes quadratic time.
func conditional(original hclsyntax.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	e := *original.(*hclsyntax.ConditionalExpr)
	condition, diags := e.Condition.Value(ctx)
	if diags.HasErrors() || !condition.IsKnown() {
		return cty.DynamicVal, diags
	}
	e.Condition = literal(condition, e.Condition)
	taken, other := &e.TrueResult, &e.FalseResult
	plain, _ := condition.Unmark()
	if isTrue, err := Convert(plain, cty.Bool); err == nil && isTrue.RawEquals(cty.False) {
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
	return !v.ForEachElement(func(_, element cty.Value) (stop bool) { return !unifiable(element) })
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
			if name, ok := AsString(key); ok {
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

func memberNames(v cty.Value) []string {
	if ty := v.Type(); v.IsMarked() || v.IsNull() || !v.IsKnown() || !ty.IsObjectType() && !ty.IsMapType() {
		return nil
	}
	return sortedKeys(v.AsValueMap())
}
