package lang

import (
	"errors"
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform/internal/secret"
)

// sensitive is the only mark that values carry.
type sensitive struct{}

// Secrets returns every string that is sensitive, sorted.
func (f *Files) Secrets() []string { return sortedKeys(f.secrets) }

// addSecrets records the marked strings in v, or with all set every string.
func (f *Files) addSecrets(v cty.Value, all bool) {
	all = all || v.IsMarked()
	v, _ = v.Unmark()
	switch {
	case v.IsNull() || !v.IsKnown():
	case v.CanIterateElements():
		for _, element := range v.Elements() {
			f.addSecrets(element, all)
		}
	case all:
		// A number can be a password, but a filter must not hide every "1", nor
		// every port: the record leaves out each key and URL that contains a secret.
		text, _ := AsString(v)
		if v.Type() == cty.String && text != "" || v.Type() == cty.Number && len(text) > secret.MinLength {
			f.secrets[text] = true
		}
	}
}

// involvesSecrets judges the whole expression rather than the part that
// failed, because the variables of a for expression lose their marks.
func involvesSecrets(expr hclsyntax.Expression, ctx *hcl.EvalContext) bool {
	for _, t := range hclsyntax.Variables(expr) {
		for ; len(t) > 0; t = t[:len(t)-1] {
			if v, diags := t.TraverseAbs(ctx); !diags.HasErrors() {
				if v.ContainsMarked() {
					return true
				}
				break
			}
		}
	}
	found := false
	_ = hclsyntax.VisitAll(expr, func(n hclsyntax.Node) hcl.Diagnostics {
		if call, ok := n.(*hclsyntax.FunctionCallExpr); ok && call.Name == "sensitive" {
			found = true
		}
		return nil
	})
	return found
}

// publicError is a function's error that names a file or an environment
// variable, and says nothing of what is in it.
type publicError struct{ error }

// withhold removes from diagnostics every detail that could show a value.
func withhold(diags hcl.Diagnostics) {
	const reason = "The details are withheld, because they could show a sensitive value."
	for _, d := range diags {
		call, isCall := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](d)
		switch {
		case isCall && isCallFailure(d):
			expr, ok := d.Expression.(hclsyntax.Expression)
			if !ok || !errors.As(call.FunctionCallError(), new(publicError)) || involvesSecrets(expr, d.EvalContext) {
				d.Detail = fmt.Sprintf("Call to function %q failed. %s", call.CalledFunctionName(), reason)
			}
		case d.Summary == "Duplicate object key", d.Summary == "Inconsistent conditional result types":
			d.Detail = reason
		}
		d.Expression, d.EvalContext, d.Extra = nil, nil, nil
	}
}
