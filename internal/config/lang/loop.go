package lang

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

const (
	maxLoopSteps = 50_000_000
	maxLoopText  = 4 << 30
	// A loop is refused early if it has used forecastAfter of a limit, at a pace that would exceed the limit forecastMargin times.
	forecastAfter  = 1.0 / 16
	forecastMargin = 4
)

// A loopMeter holds one for expression or one for_each to the limits.
type loopMeter struct {
	evaluator *evaluator
	firstStep int
	// done counts the turns so far, out of turns.
	done, turns int
	// parts and text measure the results so far.
	parts, text int64
	exceeded    bool
}

func (e *evaluator) meter(turns int) *loopMeter {
	return &loopMeter{evaluator: e, firstStep: e.steps, turns: turns}
}

// next counts a turn, and reports whether the loop may take it.
func (m *loopMeter) next() bool {
	used := max(float64(m.evaluator.steps-m.firstStep)/maxLoopSteps, float64(m.parts)/maxValueParts, float64(m.text)/maxLoopText)
	tooFast := used > forecastAfter && used*float64(m.turns) > forecastMargin*float64(m.done)
	if used > 1 || tooFast {
		m.exceeded = true
		m.evaluator.steps += maxLoopSteps // ends the enclosing loops too
	}
	m.done++
	m.evaluator.steps++
	return !m.exceeded
}

// add measures the result of a turn.
func (m *loopMeter) add(v cty.Value) {
	anyPart(v, 0, func(part cty.Value, _ int) bool {
		m.parts++
		m.text += int64(textLength(part))
		return m.parts > maxValueParts
	})
}

const loopSummary = "Loop too large"

// outermostLoop reduces the errors of loops inside each other to the last, and returns other diagnostics as they are.
func outermostLoop(diags hcl.Diagnostics) hcl.Diagnostics {
	for _, d := range slices.Backward(diags) {
		if d.Summary == loopSummary {
			return hcl.Diagnostics{d}
		}
	}
	return diags
}

func loopTooLarge(at hcl.Range) *hcl.Diagnostic {
	return errorAt(at, loopSummary,
		"This loop, with the loops inside it, would exceed the limit of %d steps, %d elements or 4 GiB of text.", maxLoopSteps, maxValueParts)
}

// meteredFor holds the meter of a for expression while that is evaluated. No expression is evaluated inside itself.
type meteredFor struct {
	evaluator *evaluator
	at        hcl.Range
	meter     *loopMeter
}

// meterLoop puts a for expression under a loopMeter, by wrapping its parts.
func (e *evaluator) meterLoop(loop *hclsyntax.ForExpr) {
	m := &meteredFor{evaluator: e, at: loop.SrcRange}
	loop.CollExpr = intercept(loop.CollExpr, m.start)
	loop.ValExpr = intercept(loop.ValExpr, m.measure)
	// HCL starts each turn with the first of these that the expression has.
	switch {
	case loop.CondExpr != nil:
		loop.CondExpr = intercept(loop.CondExpr, m.turn)
	case loop.KeyExpr != nil:
		loop.KeyExpr = intercept(loop.KeyExpr, m.turn)
	default:
		loop.ValExpr = intercept(loop.ValExpr, m.turn)
	}
}

func (m *meteredFor) start(collection hclsyntax.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	v, diags := collection.Value(ctx)
	turns := 0
	if plain, _ := v.Unmark(); plain.IsKnown() && !plain.IsNull() && plain.CanIterateElements() {
		turns = plain.LengthInt()
	}
	m.meter = m.evaluator.meter(turns)
	return v, diags
}

// turn is unknown past a limit, which makes HCL skip the rest of each remaining turn.
func (m *meteredFor) turn(first hclsyntax.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	switch {
	case m.meter.exceeded:
		return cty.DynamicVal, nil
	case !m.meter.next():
		return cty.DynamicVal, hcl.Diagnostics{loopTooLarge(m.at)}
	}
	return first.Value(ctx)
}

func (m *meteredFor) measure(result hclsyntax.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	v, diags := result.Value(ctx)
	m.meter.add(v)
	return v, diags
}
