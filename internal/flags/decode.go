package flags

import (
	"errors"
	"math/big"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// Decode returns a copy with the setting set to v, which is known and unmarked.
// An empty value unsets a setting whose default is empty. After an error the
// settings are unchanged. No diagnostic repeats the value, since any value may
// have come from a sensitive variable.
func (s Settings) Decode(name string, v cty.Value, at hcl.Range) (Settings, hcl.Diagnostics) {
	def, ok := lookup(name)
	if !ok || def.kind == kindRefused {
		return s, hcl.Diagnostics{{
			Severity: hcl.DiagError,
			Summary:  "Unsupported setting " + name,
			Detail:   strings.TrimSpace("No version of etcd has this setting. " + def.instead),
			Subject:  &at,
		}}
	}
	text, err := def.fromCty(v)
	if err == nil {
		text, err = def.parse(text)
	}
	if err != nil {
		return s, hcl.Diagnostics{invalid(name, err, &at)}
	}
	return s.put(name, value{text, &at}), nil
}

func (d setting) fromCty(v cty.Value) (string, error) {
	switch {
	case d.kind.isList() && isSequence(v):
		items, err := listItems(v)
		return strings.Join(items, ","), err
	case (d.kind == kindCluster || d.kind == kindGates) && isMapping(v):
		return pairs(v)
	}
	if text, ok := scalar(v); ok {
		return text, nil
	}
	return "", errors.New("must be " + d.expects())
}

func isSequence(v cty.Value) bool {
	t := v.Type()
	return !v.IsNull() && (t.IsListType() || t.IsTupleType() || t.IsSetType())
}

func isMapping(v cty.Value) bool {
	return !v.IsNull() && (v.Type().IsMapType() || v.Type().IsObjectType())
}

func scalar(v cty.Value) (string, bool) {
	switch {
	case v.IsNull() || !v.IsKnown():
		return "", false
	case v.Type() == cty.String:
		return v.AsString(), true
	case v.Type() == cty.Bool:
		return strconv.FormatBool(v.True()), true
	case v.Type() == cty.Number:
		// Writing out a number such as 1e999999999 would exhaust memory.
		const widest = 256
		if exponent := v.AsBigFloat().MantExp(new(big.Float)); -widest < exponent && exponent < widest {
			return v.AsBigFloat().Text('f', -1), true
		}
	}
	return "", false
}

func listItems(list cty.Value) ([]string, error) {
	var items []string
	for _, element := range list.AsValueSlice() {
		item, ok := scalar(element)
		switch {
		case !ok:
			return nil, errors.New("must have only strings as items")
		case strings.Contains(item, ","):
			return nil, errors.New("has an item with a comma, which etcd would read as two items")
		}
		items = append(items, item)
	}
	if len(items) == 1 && items[0] == "" {
		return nil, errOnlyEmptyItems
	}
	return items, nil
}

// pairs spells a map as KEY=VALUE items, repeating a key that has several values.
func pairs(mapping cty.Value) (string, error) {
	var items []string
	for key, element := range mapping.Elements() {
		if strings.ContainsAny(key.AsString(), ",=") {
			return "", errors.New("has a name with a comma or an equals sign")
		}
		joined, err := setting{kind: kindList}.fromCty(element)
		if joined = tidyList(joined); err != nil || joined == "" {
			return "", errors.New("must give each name a value")
		}
		for _, item := range split(joined) {
			items = append(items, key.AsString()+"="+item)
		}
	}
	return strings.Join(items, ","), nil
}

// toCty is the inverse of fromCty.
func (d setting) toCty(text string) cty.Value {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && d.kind == kindNumber {
		return cty.NumberIntVal(n)
	}
	if b, err := strconv.ParseBool(text); err == nil && d.kind == kindBool {
		return cty.BoolVal(b)
	}
	return cty.StringVal(text)
}

// expects describes the values that the setting takes.
func (d setting) expects() string {
	switch {
	case d.kind == kindBool:
		return "true or false"
	case d.kind == kindNumber && d.unit == 0:
		return "a whole number, with no unit"
	case d.kind == kindNumber || d.kind == kindDuration && d.unit != 0:
		return `a duration such as "5s", or a whole number of ` + unitName(d.unit)
	case d.kind == kindDuration:
		return `a duration with a unit, such as "30s"`
	case d.kind == kindRetention:
		return `a duration such as "12h", or a whole number of hours or revisions`
	case d.kind == kindCluster:
		return "a map of member names to peer URLs, or NAME=URL pairs"
	case d.kind == kindGates:
		return "a map of gates to true or false, or NAME=true and NAME=false pairs"
	case d.kind.isList():
		return "a list of strings, or one comma-separated string"
	}
	return "a string"
}
