package lang

import (
	"math/big"
	"strconv"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// Convert is convert.Convert in linear time. cty compares the type of
// every element of a tuple or an object with that of every other, which takes
// minutes for the 100,000 results of a for expression.
func Convert(v cty.Value, target cty.Type) (cty.Value, error) {
	if target == cty.String {
		return toString(v)
	}
	plain, marks := v.Unmark()
	if collection, ok := asCollection(plain, target); ok {
		v = collection.WithMarks(marks)
	}
	return convert.Convert(v, target)
}

// asCollection makes a tuple a list or a set, and an object a map, if its
// elements convert to one type each on their own.
func asCollection(v cty.Value, target cty.Type) (cty.Value, bool) {
	ty := v.Type()
	sequence := ty.IsTupleType() && (target.IsListType() || target.IsSetType())
	mapping := ty.IsObjectType() && target.IsMapType()
	if !sequence && !mapping || v.IsNull() || !v.IsKnown() || v.LengthInt() == 0 {
		return v, false
	}
	var elements []cty.Value
	byName := map[string]cty.Value{}
	for key, element := range v.Elements() {
		element, err := Convert(element, target.ElementType())
		if err != nil || len(elements) > 0 && !element.Type().Equals(elements[0].Type()) {
			return v, false
		}
		elements = append(elements, element)
		if mapping {
			byName[key.AsString()] = element
		}
	}
	switch {
	case mapping:
		return cty.MapVal(byName), true
	case target.IsSetType():
		return cty.SetVal(elements), true
	}
	return cty.ListVal(elements), true
}

// toString is convert.Convert to a string, but 40 times as fast for a whole number
// that was parsed, such as a value in a JSON file: cty searches for the shortest digits.
func toString(v cty.Value) (cty.Value, error) {
	if v.Type() == cty.String {
		return v, nil
	}
	if plain, marks := v.Unmark(); v.Type() == cty.Number && plain.IsKnown() && !plain.IsNull() {
		// Every digit of a smaller number is significant, whatever its precision.
		const exact = 1 << 53
		f := plain.AsBigFloat()
		if n, accuracy := f.Int64(); accuracy == big.Exact && !f.Signbit() && n < exact {
			return cty.StringVal(strconv.FormatInt(n, 10)).WithMarks(marks), nil
		}
	}
	return convert.Convert(v, cty.String)
}

// AsString returns a string, number or bool as text, unless it is sensitive.
func AsString(v cty.Value) (string, bool) {
	v, err := toString(v)
	if err != nil || v.IsMarked() || v.IsNull() || !v.IsKnown() {
		return "", false
	}
	return v.AsString(), true
}

// anyPart reports whether test holds for a value or for anything in it. The order
// is arbitrary: cty's own walks sort the names of every object, which makes
// loading a large map take almost twice as long.
func anyPart(v cty.Value, depth int, test func(part cty.Value, depth int) bool) bool {
	if test(v, depth) {
		return true
	}
	v, _ = v.Unmark()
	switch {
	case v.IsNull() || !v.IsKnown() || !v.CanIterateElements():
	case v.Type().IsObjectType():
		for name := range v.Type().AttributeTypes() {
			if anyPart(v.GetAttr(name), depth+1, test) {
				return true
			}
		}
	default:
		for it := v.ElementIterator(); it.Next(); {
			if _, element := it.Element(); anyPart(element, depth+1, test) {
				return true
			}
		}
	}
	return false
}

// knownAndMarked is IsWhollyKnown and ContainsMarked in one walk.
func knownAndMarked(v cty.Value) (known, marked bool) {
	unknown := anyPart(v, 0, func(part cty.Value, _ int) bool {
		marked = marked || part.IsMarked()
		return !part.IsKnown()
	})
	return !unknown, marked
}
