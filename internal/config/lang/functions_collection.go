package lang

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

func (e *evaluator) collectionFunctions() functionTable {
	list := param("list", cty.DynamicPseudoType)
	number := param("numbers", cty.Number)
	bools := params(param("list", cty.List(cty.Bool)))
	marked := function.Parameter{Name: "value", Type: cty.DynamicPseudoType, AllowMarked: true}
	fallback := anything("default")
	fallback.AllowMarked = true
	return functionTable{
		"length":     define(params(marked), nil, length),
		"lookup":     define(params(param("map", opaqueType()), param("key", cty.String)), fallback, lookup),
		"coalesce":   define(nil, anything("values"), coalesce),
		"distinct":   define(params(param("list", cty.List(cty.DynamicPseudoType))), nil, distinct),
		"index":      define(params(list, *anything("value")), nil, indexOf),
		"one":        define(params(list), nil, one),
		"range":      define(params(number), &number, e.counted(numberRange)),
		"setproduct": define(params(list), &list, e.counted(setProduct)),
		"sum":        define(params(param("list", cty.List(cty.Number))), nil, sum),
		"alltrue": define(bools, nil, func(args []cty.Value) (cty.Value, error) {
			return cty.BoolVal(!slices.ContainsFunc(args[0].AsValueSlice(), func(v cty.Value) bool { return !cty.True.RawEquals(v) })), nil
		}),
		"anytrue": define(bools, nil, func(args []cty.Value) (cty.Value, error) {
			return cty.BoolVal(slices.ContainsFunc(args[0].AsValueSlice(), cty.True.RawEquals)), nil
		}),
	}
}

func length(args []cty.Value) (cty.Value, error) {
	v, marks := args[0].Unmark()
	switch {
	case v.Type() == cty.String:
		return stdlib.Strlen(args[0])
	case !v.CanIterateElements():
		return cty.NilVal, function.NewArgErrorf(0, "a string, a collection or an object is required")
	}
	return cty.NumberIntVal(int64(v.LengthInt())).WithMarks(marks), nil
}

// opaqueType is the type of an argument that cty cannot look into. cty walks every
// other argument of every call, so a lookup of each key of a map would take quadratic time.
func opaqueType() (ty cty.Type) {
	var wrap customdecode.CustomExpressionDecoderFunc = func(expr hcl.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
		v, diags := expr.Value(ctx)
		return cty.CapsuleVal(ty, &v), diags
	}
	extensions := map[any]any{customdecode.CustomExpressionDecoder: wrap}
	return cty.CapsuleWithOps("map", reflect.TypeFor[cty.Value](), &cty.CapsuleOps{
		ExtensionData: func(key any) any { return extensions[key] },
	})
}

func lookup(args []cty.Value) (cty.Value, error) {
	collection := *args[0].EncapsulatedValue().(*cty.Value)
	v, found := member(collection, args[1].AsString())
	switch ty := collection.Type(); {
	case !collection.IsKnown():
		return cty.DynamicVal, nil
	case len(args) > 3:
		return cty.NilVal, errors.New("it takes a map, a key and at most one default")
	case collection.IsNull() || !ty.IsObjectType() && !ty.IsMapType():
		return cty.NilVal, function.NewArgErrorf(0, "a map or an object is required")
	case !found && len(args) == 2:
		return cty.NilVal, fmt.Errorf("there is no key %q, and no default", args[1].AsString())
	case !found:
		v = args[2]
	}
	return v.WithSameMarks(collection), nil
}

// coalesce also skips empty strings, as Terraform's does. The one in go-cty-funcs
// refuses two blocks that set different attributes.
func coalesce(args []cty.Value) (cty.Value, error) {
	var types []cty.Type
	for _, arg := range args {
		if !arg.IsNull() {
			types = append(types, arg.Type())
		}
	}
	for _, arg := range args {
		if arg.IsNull() || arg.RawEquals(cty.StringVal("")) {
			continue
		}
		if !unifiable(arg) {
			return arg, nil
		}
		ty, _ := convert.UnifyUnsafe(types)
		if ty == cty.NilType {
			return cty.NilVal, errors.New("all arguments must have the same type")
		}
		return Convert(arg, ty)
	}
	return cty.NilVal, errors.New("every argument is null or an empty string")
}

func distinct(args []cty.Value) (cty.Value, error) {
	if args[0].LengthInt() == 0 {
		return args[0], nil
	}
	seen := cty.NewValueSet(args[0].Type().ElementType())
	var kept []cty.Value
	for _, v := range args[0].Elements() {
		if !seen.Has(v) {
			seen.Add(v)
			kept = append(kept, v)
		}
	}
	return cty.ListVal(kept), nil
}

func indexOf(args []cty.Value) (cty.Value, error) {
	if ty := args[0].Type(); !ty.IsListType() && !ty.IsTupleType() {
		return cty.NilVal, function.NewArgErrorf(0, "a list is required")
	}
	for i, v := range args[0].Elements() {
		if v.Equals(args[1]).True() {
			return i, nil
		}
	}
	return cty.NilVal, errors.New("the list does not hold that value")
}

func one(args []cty.Value) (cty.Value, error) {
	switch ty := args[0].Type(); {
	case !ty.IsListType() && !ty.IsTupleType() && !ty.IsSetType(), args[0].LengthInt() > 1:
		return cty.NilVal, function.NewArgErrorf(0, "a list or a set of at most one element is required")
	case args[0].LengthInt() == 0:
		return cty.NullVal(cty.DynamicPseudoType), nil
	}
	return args[0].AsValueSlice()[0], nil
}

func sum(args []cty.Value) (cty.Value, error) {
	if args[0].LengthInt() == 0 {
		return cty.NilVal, function.NewArgErrorf(0, "the list is empty")
	}
	total := cty.Zero
	for _, v := range args[0].Elements() {
		if v.IsNull() {
			return cty.NilVal, function.NewArgErrorf(0, "the list holds a null")
		}
		total = total.Add(v)
	}
	return total, nil
}

// numberRange is cty's range with a higher limit than 1024.
func numberRange(args []cty.Value) (cty.Value, error) {
	start, end, stride := cty.Zero, args[0], cty.NumberIntVal(1)
	if len(args) > 1 {
		start, end = args[0], args[1]
	}
	switch {
	case len(args) > 3:
		return cty.NilVal, errors.New("it takes one, two or three arguments")
	case len(args) == 3:
		stride = args[2]
	case end.LessThan(start).True():
		stride = stride.Negate()
	}
	direction := stride.AsBigFloat().Sign()
	if direction == 0 {
		return cty.NilVal, function.NewArgErrorf(2, "the step must not be zero")
	}
	count, _ := end.Subtract(start).Divide(stride).AsBigFloat().Float64()
	switch {
	case count < 0:
		return cty.NilVal, errors.New("the step leads away from the limit")
	case count > maxElements:
		return cty.NilVal, fmt.Errorf("it makes at most %d numbers", maxElements)
	case count == 0:
		return cty.ListValEmpty(cty.Number), nil
	}
	var numbers []cty.Value
	limit := end.AsBigFloat()
	for n := start; limit.Cmp(n.AsBigFloat()) == direction && float64(len(numbers)) < count; n = n.Add(stride) {
		numbers = append(numbers, n)
	}
	return cty.ListVal(numbers), nil
}

func setProduct(args []cty.Value) (cty.Value, error) {
	count := 1
	sets := slices.Clone(args)
	for i, arg := range args {
		if list, ok := asCollection(arg, cty.List(cty.DynamicPseudoType)); ok {
			sets[i] = list
		}
		if arg.CanIterateElements() {
			count = min(count*arg.LengthInt(), maxElements+1)
		}
	}
	if count > maxElements {
		return cty.NilVal, fmt.Errorf("it makes at most %d combinations", maxElements)
	}
	return stdlib.SetProduct(sets...)
}
