package lang

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// idAttribute holds the address in the value of a reference. Unlike a mark or
// a capsule, a plain attribute survives every function and conversion.
const idAttribute = "id"

type address struct {
	kind, label string
	key         string
	keyed       bool
}

func (a address) base() string {
	if isIdentifier(a.label) {
		return a.kind + "." + a.label
	}
	return a.kind + index(a.label)
}

func (a address) String() string {
	if a.keyed {
		return a.base() + index(a.key)
	}
	return a.base()
}

func index(key string) string { return "[" + strconv.Quote(key) + "]" }

// isIdentifier refuses a leading byte order mark, which HCL's lexer would skip. The lexer
// is slow, and each instance of a block has its references checked, so ASCII goes without.
func isIdentifier(name string) bool {
	const first = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
	if name != "" && strings.Contains(first, name[:1]) && strings.Trim(name, first+"0123456789-") == "" {
		return true
	}
	return !strings.HasPrefix(name, byteOrderMark) && hclsyntax.ValidIdentifier(name)
}

// ParseAddress returns the spelling of an address that Block.Address uses, in
// which etcd_key["x"] is etcd_key.x.
func ParseAddress(text string) (canonical string, err error) {
	a, ok := parseAddress(text)
	if !ok {
		return "", fmt.Errorf(`%q is not an address: write TYPE.name or TYPE["any label"], `+
			`followed by ["each key"] for one instance of a block with for_each`, text)
	}
	return a.String(), nil
}

func parseAddress(text string) (a address, ok bool) {
	var rest string
	if a.kind, rest, ok = cutIdentifier(strings.TrimSpace(text)); !ok {
		return a, false
	}
	if a.label, rest, ok = cutStep(rest); !ok || rest == "" {
		return a, ok
	}
	a.key, rest, a.keyed = cutStep(rest)
	return a, a.keyed && rest == ""
}

func cutIdentifier(text string) (name, rest string, ok bool) {
	end := strings.IndexAny(text, ".[")
	if end < 0 {
		end = len(text)
	}
	return cty.NormalizeString(text[:end]), text[end:], isIdentifier(text[:end])
}

// cutStep takes .name or ["name"] off the front of text.
func cutStep(text string) (name, rest string, ok bool) {
	if rest, ok = strings.CutPrefix(text, "."); ok {
		return cutIdentifier(rest)
	}
	if rest, ok = strings.CutPrefix(text, "["); !ok || !strings.HasPrefix(rest, `"`) {
		return "", "", false
	}
	quoted, err := strconv.QuotedPrefix(rest)
	if err != nil {
		return "", "", false
	}
	if name, err = strconv.Unquote(quoted); err != nil || !utf8.ValidString(name) {
		return "", "", false
	}
	rest, ok = strings.CutPrefix(rest[len(quoted):], "]")
	return cty.NormalizeString(name), rest, ok
}

// Reference returns the address of the instance that a value such as host.a
// stands for.
func Reference(v cty.Value) (address string, ok bool) {
	if v == cty.NilVal {
		return "", false
	}
	id, ok := member(v, idAttribute)
	id, _ = id.Unmark()
	if !ok || id.Type() != cty.String || id.IsNull() || !id.IsKnown() {
		return "", false
	}
	a, ok := parseAddress(id.AsString())
	if !ok {
		return "", false
	}
	return a.String(), true
}

// member returns an attribute of an object or an element of a map, without
// the marks of the container.
func member(v cty.Value, name string) (cty.Value, bool) {
	v, _ = v.Unmark()
	switch ty, key := v.Type(), cty.StringVal(name); {
	case v.IsNull() || !v.IsKnown():
	case ty.IsObjectType() && ty.HasAttribute(name):
		return v.GetAttr(name), true
	case ty.IsMapType() && v.HasIndex(key).True():
		return v.Index(key), true
	}
	return cty.DynamicVal, false
}

// TypeOf returns the type of block that an address names.
func TypeOf(address string) string {
	if end := strings.IndexAny(address, ".["); end >= 0 {
		return address[:end]
	}
	return address
}
