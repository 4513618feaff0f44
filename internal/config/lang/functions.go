package lang

import (
	"errors"
	"maps"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/customdecode"
	yaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

type functionTable = map[string]function.Function

// functions returns the functions for the files in dir.
func (e *evaluator) functions(dir string) functionTable {
	table := functionTable{
		"abs": stdlib.AbsoluteFunc, "ceil": stdlib.CeilFunc, "floor": stdlib.FloorFunc,
		"log": stdlib.LogFunc, "max": stdlib.MaxFunc, "min": stdlib.MinFunc,
		"pow": stdlib.PowFunc, "signum": stdlib.SignumFunc,

		"chomp": stdlib.ChompFunc, "lower": stdlib.LowerFunc, "upper": stdlib.UpperFunc,
		"regex": stdlib.RegexFunc, "regexall": stdlib.RegexAllFunc, "split": stdlib.SplitFunc,
		"strrev": stdlib.ReverseFunc, "substr": stdlib.SubstrFunc, "title": stdlib.TitleFunc,
		"trim": stdlib.TrimFunc, "trimprefix": stdlib.TrimPrefixFunc, "trimsuffix": stdlib.TrimSuffixFunc,
		"trimspace": stdlib.TrimSpaceFunc, "formatdate": stdlib.FormatDateFunc, "timeadd": stdlib.TimeAddFunc,

		"chunklist": stdlib.ChunklistFunc, "coalescelist": stdlib.CoalesceListFunc, "compact": stdlib.CompactFunc,
		"concat": stdlib.ConcatFunc, "contains": stdlib.ContainsFunc, "element": stdlib.ElementFunc,
		"flatten": stdlib.FlattenFunc, "keys": stdlib.KeysFunc, "values": stdlib.ValuesFunc,
		"merge": stdlib.MergeFunc, "reverse": stdlib.ReverseListFunc, "slice": stdlib.SliceFunc,
		"sort": stdlib.SortFunc, "zipmap": stdlib.ZipmapFunc, "setunion": stdlib.SetUnionFunc,
		"setintersection": stdlib.SetIntersectionFunc, "setsubtract": stdlib.SetSubtractFunc,

		"csvdecode": e.decoder(csvDecode), "jsondecode": e.decoder(jsonDecode), "yamldecode": e.decoder(yamlDecode),
		"jsonencode": stdlib.JSONEncodeFunc, "yamlencode": yaml.YAMLEncodeFunc,

		"tostring": converter(cty.String), "tonumber": converter(cty.Number), "tobool": converter(cty.Bool),
		"tolist": converter(cty.List(cty.DynamicPseudoType)), "toset": converter(cty.Set(cty.DynamicPseudoType)),
		"tomap": converter(cty.Map(cty.DynamicPseudoType)),
	}
	maps.Copy(table, textFunctions())
	maps.Copy(table, e.collectionFunctions())
	maps.Copy(table, e.fileFunctions(dir))
	for name, fn := range table {
		table[name] = adapt(fn)
	}
	maps.Copy(table, e.files.controlFunctions())
	table["templatefile"] = e.templateFunction(dir, maps.Clone(table))
	return table
}

// define makes a function whose arguments are known and unmarked. Its result
// is sensitive if any of them was.
func define(params []function.Parameter, rest *function.Parameter, impl func(args []cty.Value) (cty.Value, error)) function.Function {
	return function.New(&function.Spec{
		Params:   params,
		VarParam: rest,
		Type:     function.StaticReturnType(cty.DynamicPseudoType),
		Impl:     func(args []cty.Value, _ cty.Type) (cty.Value, error) { return impl(args) },
	})
}

func params(p ...function.Parameter) []function.Parameter { return p }

func param(name string, ty cty.Type) function.Parameter {
	return function.Parameter{Name: name, Type: ty}
}

// anything is a parameter that also takes null.
func anything(name string) *function.Parameter {
	return &function.Parameter{Name: name, Type: cty.DynamicPseudoType, AllowNull: true, AllowDynamicType: true}
}

// adapt wraps a function. The wrapper converts collections with Convert, and returns an
// unknown value if an argument has unknown parts.
func adapt(fn function.Function) function.Function {
	strict, strictRest := fn.Params(), fn.VarParam()
	loose, looseRest := fn.Params(), fn.VarParam()
	for i := range loose {
		loosen(&loose[i])
	}
	if looseRest != nil {
		loosen(looseRest)
	}
	return define(loose, looseRest, func(args []cty.Value) (cty.Value, error) {
		converted := make([]cty.Value, len(args))
		for i, arg := range args {
			p := strictRest
			if i < len(strict) {
				p = &strict[i]
			}
			if !arg.IsWhollyKnown() {
				return cty.DynamicVal, nil
			}
			var err error
			if converted[i], err = Convert(arg, p.Type); err != nil {
				return cty.NilVal, function.NewArgError(i, err)
			}
		}
		return callChecked(fn, converted)
	})
}

// callChecked refuses huge numbers among the arguments and as the result, and keeps Go's stack traces out of errors.
func callChecked(fn function.Function, args []cty.Value) (cty.Value, error) {
	for _, arg := range args {
		if err := checkNumber(arg); err != nil {
			return cty.NilVal, publicError{err}
		}
	}
	v, err := fn.Call(args)
	switch {
	case errors.As(err, new(function.PanicError)):
		return cty.NilVal, errors.New("it cannot work with these arguments")
	case err != nil:
		return cty.NilVal, err
	}
	return v, checkNumber(v)
}

func loosen(p *function.Parameter) {
	if p.Type.IsCollectionType() {
		p.Type = cty.DynamicPseudoType
	}
	p.AllowMarked, p.AllowDynamicType = true, true
}

func converter(target cty.Type) function.Function {
	value := *anything("value")
	value.AllowMarked = true
	return define(params(value), nil, func(args []cty.Value) (cty.Value, error) {
		v, err := Convert(args[0], target)
		if err != nil {
			return cty.NilVal, function.NewArgError(0, err)
		}
		return v, nil
	})
}

// controlFunctions see marks, or evaluate their own arguments. HCL's try and
// can would evaluate them twice at each level of nesting.
func (f *Files) controlFunctions() functionTable {
	closure := param("expression", customdecode.ExpressionClosureType)
	marked := *anything("value")
	marked.AllowMarked = true
	return functionTable{
		"try": define(params(closure), &closure, try),
		"can": define(params(closure), nil, func(args []cty.Value) (cty.Value, error) {
			v, diags := customdecode.ExpressionClosureFromVal(args[0]).Value()
			if !diags.HasErrors() && !v.IsWhollyKnown() {
				return cty.DynamicVal, nil
			}
			return cty.BoolVal(!diags.HasErrors()), nil
		}),
		"sensitive": define(params(marked), nil, func(args []cty.Value) (cty.Value, error) {
			f.addSecrets(args[0], true)
			return args[0].Mark(sensitive{}), nil
		}),
		"nonsensitive": define(params(marked), nil, func(args []cty.Value) (cty.Value, error) {
			v, _ := args[0].UnmarkDeep()
			return v, nil
		}),
		"issensitive": define(params(marked), nil, func(args []cty.Value) (cty.Value, error) {
			return cty.BoolVal(args[0].IsMarked()), nil
		}),
	}
}

func try(args []cty.Value) (cty.Value, error) {
	var last *hcl.Diagnostic
	for _, arg := range args {
		v, diags := customdecode.ExpressionClosureFromVal(arg).Value()
		if last = firstError(diags); last == nil {
			return v, nil
		}
	}
	return cty.NilVal, errors.New("no expression succeeded, and the last gave: " + sentence(last))
}

// sentence fits a diagnostic into another, which adds the full stop.
func sentence(d *hcl.Diagnostic) string {
	return strings.TrimSuffix(d.Summary+"; "+d.Detail, ".")
}
