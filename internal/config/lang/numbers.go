package lang

import (
	"bytes"
	"fmt"
	"math"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// Numbers have arbitrary size, and writing out a huge one takes hours.
const (
	// These two limit a number that is typed.
	maxNumberLength   = 1000
	maxExponentDigits = 4
	// maxExponent limits a number that is computed, or converted from text.
	maxExponent = 20_000
)

var errHugeNumber = fmt.Errorf("a number is beyond the limit of %d digits and an exponent of 9999 as typed, or an exponent of %d as computed",
	maxNumberLength, maxExponent)

func hugeNumber(text []byte) bool {
	e := bytes.IndexAny(text, "eE")
	return len(text) > maxNumberLength || e >= 0 && len(bytes.TrimLeft(text[e+1:], "+-0")) > maxExponentDigits
}

// checkNumber refuses a number that is too far from 1, and accepts any other value.
func checkNumber(v cty.Value) error {
	if v.Type() != cty.Number {
		return nil
	}
	if v, _ = v.Unmark(); !v.IsKnown() || v.IsNull() {
		return nil
	}
	if math.Abs(float64(v.AsBigFloat().MantExp(nil)))*math.Log10(2) > maxExponent+1 {
		return errHugeNumber
	}
	return nil
}

// checkedOperations replaces HCL's operators on numbers with ones that check their operands and results.
var checkedOperations = func() map[*hclsyntax.Operation]*hclsyntax.Operation {
	checked := map[*hclsyntax.Operation]*hclsyntax.Operation{}
	for _, op := range []*hclsyntax.Operation{
		hclsyntax.OpAdd, hclsyntax.OpSubtract, hclsyntax.OpMultiply, hclsyntax.OpDivide, hclsyntax.OpModulo, hclsyntax.OpNegate,
		hclsyntax.OpLessThanOrEqual, hclsyntax.OpGreaterThanOrEqual,
	} {
		checked[op] = &hclsyntax.Operation{Type: op.Type, Impl: function.New(&function.Spec{
			Params: op.Impl.Params(),
			Type:   function.StaticReturnType(op.Type),
			Impl:   func(args []cty.Value, _ cty.Type) (cty.Value, error) { return callChecked(op.Impl, args) },
		})}
	}
	return checked
}()
