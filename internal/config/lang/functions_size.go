package lang

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// This file has the checks that run before a function whose result can be much larger than its arguments.

var errResultTooLarge = fmt.Errorf("the result would be %w", errValueTooLarge)

// guarded returns fn with a check of its arguments.
func guarded(fn function.Function, check func(args []cty.Value) error) function.Function {
	return define(fn.Params(), fn.VarParam(), func(args []cty.Value) (cty.Value, error) {
		if err := check(args); err != nil {
			return cty.NilVal, err
		}
		return fn.Call(args)
	})
}

// checkRepeated refuses count copies of a text of that length.
func checkRepeated(count int, length float64) error {
	if float64(count)*length > maxValueBytes {
		return publicError{errResultTooLarge}
	}
	return nil
}

// formatVerb captures a width, a precision, an argument's number and a letter.
var formatVerb = regexp.MustCompile(`%%|%[-+# 0]*(\d*)(?:\.(\d*))?(?:\[(\d+)\])?([a-zA-Z])`)

// checkFormat serves format and formatlist, which repeats the format for each element of its lists.
func checkFormat(repeats bool) func(args []cty.Value) error {
	return func(args []cty.Value) error {
		format := args[0].AsString()
		rows, length, position := 1, float64(len(format)), 0
		for _, verb := range formatVerb.FindAllStringSubmatch(format, -1) {
			if verb[0] == "%%" {
				continue
			}
			if position++; verb[3] != "" {
				position, _ = strconv.Atoi(verb[3])
			}
			if position < 1 || position >= len(args) {
				break // an error of format's own
			}
			arg := args[position]
			if repeats && arg.CanIterateElements() && !arg.IsNull() {
				rows = max(rows, arg.LengthInt())
			}
			length += numberIn(verb[1]) + float64(textLength(arg))
			if strings.Contains("bdoxXeEfgG", verb[4]) {
				length += numberIn(verb[2])
				if anyPart(arg, 0, isHugeNumberText) {
					return publicError{errHugeNumber}
				}
			}
		}
		return checkRepeated(rows, length)
	}
}

// numberIn is 0 for no digits, and infinite for too many.
func numberIn(digits string) float64 {
	if digits == "" {
		return 0
	}
	n, _ := strconv.ParseFloat(digits, 64)
	return n
}

func isHugeNumberText(v cty.Value, _ int) bool {
	if v.Type() != cty.String || v.IsNull() {
		return false
	}
	number, err := cty.ParseNumberVal(v.AsString())
	return err == nil && checkNumber(number) != nil
}

func checkJoin(args []cty.Value) error {
	count := 0
	for _, list := range args[1:] {
		count += list.LengthInt()
	}
	return checkRepeated(count, float64(len(args[0].AsString())))
}

func checkIndent(args []cty.Value) error {
	const most = 1000
	spaces, _ := args[0].AsBigFloat().Int64()
	if spaces < 0 || spaces > most {
		return function.NewArgErrorf(0, "must be between 0 and %d", most)
	}
	return checkRepeated(strings.Count(args[1].AsString(), "\n"), float64(spaces))
}

// checkParseInt goes by the length, since parsing takes quadratic time. No base needs more than 4 digits for a decimal one.
func checkParseInt(args []cty.Value) error {
	if textLength(args[0]) > 4*maxExponent {
		return publicError{errHugeNumber}
	}
	return nil
}

// counted counts the elements that generate returns as steps of the loops around the call.
func (e *evaluator) counted(generate func([]cty.Value) (cty.Value, error)) func([]cty.Value) (cty.Value, error) {
	return func(args []cty.Value) (cty.Value, error) {
		v, err := generate(args)
		if err == nil {
			e.steps += v.LengthInt()
		}
		return v, err
	}
}
