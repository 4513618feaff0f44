package lang

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

type variable struct {
	name         string
	header       hcl.Range
	dir          *directory
	ty           cty.Type
	typed        bool
	optional     *typeexpr.Defaults
	sensitive    bool
	defaultValue cty.Value
	hasDefault   bool
	validations  []*hclsyntax.Body
	failed       bool
}

const nameRule = "A name starts with a letter or an underscore, and holds only letters, digits, underscores and dashes."

func (l *loader) declareVariable(block *hclsyntax.Block, dir *directory) {
	if !l.checkLabels(block, true) && len(block.Labels) == 0 {
		return
	}
	v := &variable{name: cty.NormalizeString(block.Labels[0]), header: block.DefRange(), dir: dir, ty: cty.DynamicPseudoType}
	if first := l.variables[v.name]; first != nil {
		l.problems.errorf(v.header, "Duplicate variable", "var.%s is already declared in %s.", v.name, place(first.header))
		return
	}
	l.variables[v.name] = v
	l.declared = append(l.declared, v)
	if !isIdentifier(v.name) {
		l.problems.errorf(block.LabelRanges[0], "Invalid variable name", nameRule)
		v.failed = true
		return
	}
	v.failed = !l.describeVariable(v, block.Body)
	if !v.failed && !v.sensitive {
		l.files.publicVariables[v.name] = true
	}
}

func (l *loader) describeVariable(v *variable, body *hclsyntax.Body) bool {
	_, diags := body.Content(&hcl.BodySchema{
		Attributes: []hcl.AttributeSchema{{Name: "type"}, {Name: "default"}, {Name: "description"}, {Name: "sensitive"}},
		Blocks:     []hcl.BlockHeaderSchema{{Type: "validation"}},
	})
	for _, block := range body.Blocks {
		if block.Type == "validation" {
			_, more := block.Body.Content(&hcl.BodySchema{
				Attributes: []hcl.AttributeSchema{{Name: "condition", Required: true}, {Name: "error_message", Required: true}},
			})
			diags = append(diags, more...)
			v.validations = append(v.validations, block.Body)
		}
	}
	if attr := body.Attributes["type"]; attr != nil {
		var more hcl.Diagnostics
		v.ty, v.optional, more = typeexpr.TypeConstraintWithDefaults(attr.Expr)
		v.typed, diags = true, append(diags, more...)
	}
	if !l.problems.add(diags...) {
		return false
	}
	var ok bool
	if _, v.sensitive, ok = l.descriptionAndSensitive(body, v.dir); !ok {
		return false
	}
	if attr := body.Attributes["default"]; attr != nil {
		v.defaultValue, v.hasDefault = l.assignExpression(v, attr.Expr, v.dir, "The default")
		return v.hasDefault
	}
	return true
}

// descriptionAndSensitive reads the two constants that variables and outputs share.
func (l *loader) descriptionAndSensitive(body *hclsyntax.Body, dir *directory) (description string, sensitive, ok bool) {
	if attr := body.Attributes["description"]; attr != nil {
		text, ok := l.setting(attr, cty.String, dir.constants(), false)
		if !ok {
			return "", false, false
		}
		description = text.AsString()
	}
	if attr := body.Attributes["sensitive"]; attr != nil {
		flag, ok := l.setting(attr, cty.Bool, dir.constants(), false)
		return description, ok && flag.True(), ok
	}
	return description, false, true
}

// constants is the context of expressions that come before all variables.
func (d *directory) constants() *hcl.EvalContext {
	return &hcl.EvalContext{Variables: map[string]cty.Value{"path": d.paths}, Functions: d.functions}
}

// standalone evaluates an expression that is outside the graph.
func (l *loader) standalone(expr hclsyntax.Expression, ctx *hcl.EvalContext, isSecret bool) (cty.Value, bool) {
	for _, t := range hclsyntax.Variables(expr) {
		if _, ok := ctx.Variables[t.RootName()]; !ok {
			l.problems.errorf(t.SourceRange(), "Reference not allowed",
				"Variables are evaluated first, so this cannot refer to anything; a local can. Text needs double quotes.")
			return cty.DynamicVal, false
		}
	}
	if !l.problems.add(l.evaluator.prepare(expr, ctx.Functions)...) {
		return cty.DynamicVal, false
	}
	return l.value(expr, ctx, isSecret)
}

// setting returns the unmarked value of an attribute that must be of one type.
func (l *loader) setting(attr *hclsyntax.Attribute, target cty.Type, ctx *hcl.EvalContext, isSecret bool) (cty.Value, bool) {
	value, ok := l.standalone(attr.Expr, ctx, isSecret)
	if !ok {
		return value, false
	}
	value, err := Convert(value, target)
	if err != nil || value.IsNull() {
		l.problems.errorf(attr.Expr.Range(), "Invalid value", "%s must be a %s.", attr.Name, target.FriendlyName())
		return cty.DynamicVal, false
	}
	value, _ = value.Unmark()
	return value, true
}
