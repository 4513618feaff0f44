package lang

import "github.com/zclconf/go-cty/cty"

// anyPart reports whether test holds for a value or for anything in it. The order
// is arbitrary: cty's own walks sort the names of every object, which makes
// loading a large map take almost twice as long.
func anyPart(v cty.Value, depth int, test func(part cty.Value, depth int) bool) bool {
	if test(v, depth) {
		return true
	}
	switch v, _ = v.Unmark(); {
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
