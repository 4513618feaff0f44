package lang

import (
	"iter"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// repetition is the instances of a block: one, or those of its for_each.
type repetition struct {
	ctx *hcl.EvalContext
	// iterator is empty without for_each.
	iterator     string
	keys, values []cty.Value
	// unknown says that a partial load could not evaluate for_each.
	unknown bool
}

// all yields the key and the context of each instance. Without for_each the
// key is null.
func (r *repetition) all() iter.Seq2[cty.Value, *hcl.EvalContext] {
	return func(yield func(cty.Value, *hcl.EvalContext) bool) {
		if r.iterator == "" {
			yield(cty.NullVal(cty.String), r.ctx)
			return
		}
		for i, key := range r.keys {
			ctx := r.ctx.NewChild()
			ctx.Variables = map[string]cty.Value{
				r.iterator: cty.ObjectVal(map[string]cty.Value{"key": key, "value": r.values[i]}),
			}
			if !yield(key, ctx) {
				return
			}
		}
	}
}

// repeat evaluates for_each. It returns nil after an error.
func (l *loader) repeat(b *body, ctx *hcl.EvalContext) *repetition {
	r := &repetition{ctx: ctx, iterator: b.iterator}
	if b.forEach == nil {
		return r
	}
	r.unknown = !l.outputsOnly && l.skips(b.schema, "for_each", b.forEach, ctx)
	if r.unknown {
		return r
	}
	v, ok := l.collection(b.forEach, ctx)
	if !ok {
		return nil
	}
	if reason := unfitForEach(v, b.dynamic); reason != "" {
		l.problems.errorf(b.forEach.Range(), "Invalid for_each", "%s", reason)
		return nil
	}
	// cty yields the keys of maps and objects, and sets of strings, sorted.
	v, marks := v.Unmark()
	for key, value := range v.Elements() {
		if !b.dynamic && (key.IsNull() || key.AsString() == "") {
			l.problems.errorf(b.forEach.Range(), "Invalid for_each", "The keys name the instances, so none can be null or empty.")
			return nil
		}
		r.keys = append(r.keys, key.WithMarks(marks))
		r.values = append(r.values, value.WithMarks(marks))
	}
	return r
}

// collection evaluates for_each. For outputs the keys are enough: what is unknown
// in an element matters only if an output reads it.
func (l *loader) collection(expr hclsyntax.Expression, ctx *hcl.EvalContext) (cty.Value, bool) {
	if l.outputsOnly {
		if v, diags := evaluateSafely(expr, ctx); !diags.HasErrors() && v.IsKnown() && !v.Type().IsSetType() {
			return v, true
		}
	}
	return l.value(expr, ctx, false)
}

func unfitForEach(v cty.Value, dynamic bool) (reason string) {
	const expected = "for_each takes a map or a set of strings, "
	plain, _ := v.Unmark()
	id, isBlock := Reference(v)
	switch ty := v.Type(); {
	case plain.IsNull():
		return expected + "not null. For no instances, use {}."
	case !plain.CanIterateElements():
		return expected + "not a " + ty.FriendlyName() + "."
	case dynamic:
		return ""
	case v.IsMarked():
		return "The keys appear in addresses, so they cannot be sensitive. " +
			"If only the values are secret, use toset(nonsensitive(keys(...))) and index them by each.key."
	case isBlock:
		return expected + "but " + id + " is a single block."
	case ty.IsListType() || ty.IsTupleType():
		return expected + "not a list. Convert a list of strings with toset(...)."
	case ty.IsSetType() && ty.ElementType() != cty.String && v.LengthInt() > 0:
		return expected + "not a " + ty.FriendlyName() + ". Make a map of it with a for expression."
	}
	return ""
}
