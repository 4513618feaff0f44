package lang

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/secret"
)

const environmentPrefix = "ETCDFORM_VAR_"

// fileValue is a value in a var file.
type fileValue struct {
	expr hclsyntax.Expression
	dir  *directory
}

func (l *loader) assignVariables(o Options) {
	l.warnOfVarFilesAsPaths(o)
	fromFiles, complete := l.readVarFiles(o.VarFiles)
	for _, name := range sortedKeys(o.Vars) {
		complete = l.checkDeclared(name, hcl.Range{}, hint.Var) && complete
	}
	values := map[string]cty.Value{}
	var unset []*variable
	for _, v := range l.declared {
		value, ok := cty.DynamicVal, false
		flag, inFlags := o.Vars[v.name]
		file, inFiles := fromFiles[v.name]
		text, inEnvironment := l.files.getenv(environmentPrefix + v.name)
		if !inFlags && !inFiles && !inEnvironment {
			unset = append(unset, v)
		}
		switch {
		case v.failed:
		case inFlags:
			value, ok = l.assignText(v, flag, hint.Var+" "+v.name)
		case inFiles:
			value, ok = l.assignExpression(v, file.expr, file.dir, "This value")
		case inEnvironment:
			value, ok = l.assignText(v, text, environmentPrefix+v.name)
		case v.hasDefault:
			value, ok = v.defaultValue, true
		case complete && !l.partial:
			l.problems.errorf(v.header, "Missing value for a variable",
				"var.%s has no default. Set it with "+hint.Var+" %[1]s=VALUE, in a "+hint.VarFile+", or with %[2]s%[1]s.", v.name, environmentPrefix)
		}
		values[v.name], v.failed = value, !ok
	}
	l.warnOfUnreadValues(o, unset)
	l.vars = cty.ObjectVal(values)
	for _, v := range l.declared {
		if !v.failed && !l.validate(v) {
			values[v.name] = cty.DynamicVal
		}
	}
	l.vars = cty.ObjectVal(values)
}

// readVarFiles also reports whether every value found its variable; if not, a
// variable without a value is no error of its own.
func (l *loader) readVarFiles(paths []string) (values map[string]fileValue, complete bool) {
	values, complete = map[string]fileValue{}, true
	for _, path := range paths {
		file, ok := l.parse(filepath.Clean(path), true)
		if !ok {
			complete = false
			continue
		}
		for _, block := range file.body.Blocks {
			l.problems.errorf(block.TypeRange, "Unexpected block", "A var file holds only lines of the form NAME = VALUE.")
			complete = false
		}
		for _, attr := range attributesInOrder(file.body) {
			complete = l.checkDeclared(attr.Name, attr.NameRange, "This file") && complete
			values[attr.Name] = fileValue{attr.Expr, file.dir}
		}
	}
	return values, complete
}

func (l *loader) checkDeclared(name string, at hcl.Range, origin string) bool {
	if l.variables[name] == nil && !l.refused["var."+name] && !l.problems.full() {
		l.problems.errorf(at, "Unknown variable", "%s sets %q, but no such variable is declared.%s",
			origin, name, Suggest(name, sortedKeys(l.variables)))
	}
	return l.variables[name] != nil
}

func (l *loader) assignExpression(v *variable, expr hclsyntax.Expression, dir *directory, origin string) (cty.Value, bool) {
	value, ok := l.standalone(expr, dir.constants(), v.sensitive)
	if !ok {
		return value, false
	}
	return l.assign(v, value, expr.Range(), origin)
}

func (l *loader) assignText(v *variable, text, origin string) (cty.Value, bool) {
	if strings.HasSuffix(text, "\r") {
		l.problems.add(warningAt(hcl.Range{}, "A value ends in CR",
			"%s ends in a carriage return, which is kept as a part of the value. If a script or an env file sets it, save that with LF line ends.", origin))
	}
	value, err := v.parse(text, origin, l.evaluator)
	// A string value is normalised, and so may differ from what was given.
	if v.sensitive && v.ty != cty.Bool && len(text) > secret.MinLength {
		l.files.secrets[text] = true
	}
	if err != nil {
		l.problems.errorf(v.header, "Invalid value for a variable", "%s %s.", origin, err)
		return cty.DynamicVal, false
	}
	return l.assign(v, value, v.header, origin)
}

// parse reads a value from the command line or the environment.
func (v *variable) parse(text, origin string, e *evaluator) (cty.Value, error) {
	raw := v.ty.IsPrimitiveType()
	if !v.typed {
		raw = !v.hasDefault || v.defaultValue.IsNull() || v.defaultValue.Type() == cty.String
	}
	switch {
	case len(text) > maxFileSize:
		return cty.NilVal, fmt.Errorf("is %w", errTooLarge)
	case !utf8.ValidString(text):
		return cty.NilVal, errors.New("is not valid UTF-8")
	case v.ty == cty.Number && hugeNumber([]byte(text)) && !isIdentifier(text):
		return cty.NilVal, fmt.Errorf("is not a number of a usable size: %w", errHugeNumber)
	case raw:
		return cty.StringVal(text), nil
	}
	var value cty.Value
	expr, problem := parseExpression(origin, []byte(text))
	if problem == nil {
		problem = firstError(e.prepare(expr, nil))
	}
	if problem == nil {
		var diags hcl.Diagnostics
		value, diags = evaluateSafely(expr, nil)
		problem = firstError(diags)
	}
	if problem != nil {
		return cty.NilVal, fmt.Errorf(`is read as HCL, such as 3, true, ["a", "b"] or {a = "b"}, and is not valid: %s`, problem.Summary)
	}
	return value, nil
}

// assign gives a value the variable's type and sensitivity.
func (l *loader) assign(v *variable, value cty.Value, at hcl.Range, origin string) (cty.Value, bool) {
	isSecret := v.sensitive || value.ContainsMarked()
	if isSecret {
		l.files.addSecrets(value, v.sensitive)
	}
	if v.optional != nil && !value.IsNull() {
		value = v.optional.Apply(value)
	}
	value, err := Convert(value, v.ty)
	if err != nil {
		// The reason can name keys of the value.
		reason := ""
		if !isSecret {
			reason = ": " + err.Error()
		}
		l.problems.errorf(at, "Invalid value for a variable", "%s does not fit var.%s, of type %s%s.",
			origin, v.name, typeexpr.TypeString(v.ty), reason)
		return cty.DynamicVal, false
	}
	if anyPart(value, 0, func(part cty.Value, _ int) bool { return checkNumber(part) != nil }) {
		l.problems.errorf(at, "Invalid value for a variable", "%s does not fit var.%s: %s.", origin, v.name, errHugeNumber)
		return cty.DynamicVal, false
	}
	if v.sensitive {
		value = value.Mark(sensitive{})
	}
	return value, true
}

func (l *loader) validate(v *variable) bool {
	ctx := v.dir.constants()
	ctx.Variables["var"] = l.vars
	valid := true
	for _, rule := range v.validations {
		condition := rule.Attributes["condition"]
		holds, ok := l.setting(condition, cty.Bool, ctx, v.sensitive)
		if ok && holds.True() {
			continue
		}
		valid = false
		if !ok {
			continue
		}
		message, ok := l.standalone(rule.Attributes["error_message"].Expr, ctx, v.sensitive)
		text, showable := AsString(message)
		if !showable {
			text = "Its error_message is sensitive or not a string, and cannot be shown."
		}
		if ok {
			l.problems.errorf(condition.Expr.Range(), "Invalid value for a variable", "var.%s is not valid: %s", v.name, text)
		}
	}
	return valid
}
