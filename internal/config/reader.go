package config

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/config/schema"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/textfile"
)

// reader decodes a block's attributes by its table. A getter that finds a mistake
// reports it and returns the default, so that one pass finds every mistake.
// Messages do not repeat values, which may be secrets; the snippet shows them.
type reader struct {
	block  *lang.Block
	table  map[string]schema.Attribute
	config *Config
	diags  *hcl.Diagnostics
}

func (r *reader) attribute(name string) *lang.Attribute {
	if at := slices.IndexFunc(r.block.Attributes, func(a lang.Attribute) bool { return a.Name == name }); at >= 0 {
		return &r.block.Attributes[at]
	}
	return nil
}

func (r *reader) has(name string) bool { return r.attribute(name) != nil }

// known returns nil also for an attribute that a partial load could not evaluate. Getters give the default for those.
func (r *reader) known(name string) *lang.Attribute {
	if a := r.attribute(name); a != nil && a.Value.IsKnown() {
		return a
	}
	return nil
}

// at is the attribute's place, or the block's when it is not set.
func (r *reader) at(name string) hcl.Range {
	if a := r.attribute(name); a != nil {
		return a.Range
	}
	return r.block.Range
}

func diagnostic(severity hcl.DiagnosticSeverity, at hcl.Range, summary, format string, args ...any) *hcl.Diagnostic {
	return &hcl.Diagnostic{Severity: severity, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at}
}

func (r *reader) errorf(name, summary, format string, args ...any) {
	*r.diags = append(*r.diags, diagnostic(hcl.DiagError, r.at(name), summary, format, args...))
}

func (r *reader) warnf(name, summary, format string, args ...any) {
	*r.diags = append(*r.diags, diagnostic(hcl.DiagWarning, r.at(name), summary, format, args...))
}

func (r *reader) invalid(name, format string, args ...any) {
	r.errorf(name, "Invalid value for "+name, format, args...)
}

// invalidIf reports the error of a check on an attribute's value, if there is one.
func (r *reader) invalidIf(name string, err error) {
	if err != nil {
		r.invalid(name, "%v.", err)
	}
}

// report adds diagnostics, placing at the block those that have no place.
func (r *reader) report(diags hcl.Diagnostics) {
	for _, d := range diags {
		d.Subject = cmp.Or(d.Subject, r.block.Range.Ptr())
	}
	*r.diags = append(*r.diags, diags...)
}

// exclusive reports the second of two attributes that cannot go together.
func (r *reader) exclusive(first, second string) {
	if r.has(first) && r.has(second) {
		r.errorf(second, "Conflicting attributes", "Give %s or %s, not both.", first, second)
	}
}

func (r *reader) value(name string) (cty.Value, bool) {
	a := r.known(name)
	if a == nil || a.Value.IsNull() {
		return cty.NilVal, false
	}
	t := r.table[name].Type
	v, err := lang.Convert(a.Value, t.Value)
	if err != nil {
		r.errorf(name, "Wrong type for "+name, "%s must be %s; this is of type %s.", name, t.Name, a.Value.Type().FriendlyName())
	}
	return v, err == nil
}

// bytes is any string at all.
func (r *reader) bytes(name string) ([]byte, bool) {
	v, ok := r.value(name)
	if !ok {
		return nil, false
	}
	return []byte(v.AsString()), true
}

// text is a string that can go into an argument or a file name.
func (r *reader) text(name string) string { return r.textOr(name, r.table[name].Default) }

// textOr is for a default that depends on other things.
func (r *reader) textOr(name, fallback string) string {
	b, ok := r.bytes(name)
	if !ok {
		return fallback
	}
	if slices.Contains(b, 0) {
		r.invalid(name, "%s must not contain a NUL character.", name)
	}
	return string(b)
}

// hostPath is a path on the resource's host.
func (r *reader) hostPath(name string) string {
	p := r.text(name)
	switch {
	case p == "":
		return ""
	case !path.IsAbs(p):
		r.invalid(name, "%s is a path on the host, and must be absolute.", name)
	case strings.ContainsFunc(p, unicode.IsControl):
		r.invalid(name, "%s must not contain a line break or other control character.", name)
	}
	return path.Clean(p)
}

func (r *reader) boolean(name string) bool {
	if v, ok := r.value(name); ok {
		return v.True()
	}
	return r.table[name].Default == "true"
}

func (r *reader) integer(name string) int {
	t := r.table[name].Type
	if v, ok := r.value(name); ok {
		if n, _ := v.AsBigFloat().Int64(); v.AsBigFloat().IsInt() && n >= int64(t.Min) && n <= int64(t.Max) {
			return int(n)
		}
		r.invalid(name, "%s must be a whole number from %d to %d.", name, t.Min, t.Max)
	}
	fallback, _ := strconv.Atoi(r.table[name].Default) // 0 where there is none
	return fallback
}

func (r *reader) duration(name string) time.Duration { return r.durationUpTo(name, math.MaxInt64) }

// durationUpTo limits only the default. It takes a bare number as seconds, as the cookbook does.
func (r *reader) durationUpTo(name string, longestDefault time.Duration) time.Duration {
	if text := r.textOr(name, "-"); text != "-" {
		switch d, ok := flags.Duration(text, time.Second); {
		case !ok || d < 0:
			r.invalid(name, `%s must be a duration such as "30s", "5m" or "365d", or a number of seconds.`, name)
		case d == 0 && r.table[name].Type.Min > 0:
			r.invalid(name, "%s must be longer than zero.", name)
		default:
			return d
		}
	}
	fallback, _ := flags.Duration(r.table[name].Default, time.Second)
	return min(fallback, longestDefault)
}

func (r *reader) choice(name string) string {
	// Chef takes a list of one wherever it takes an action.
	if a := r.attribute(name); name == "action" && a != nil && a.Value.Type().IsTupleType() && a.Value.LengthInt() == 1 {
		a.Value = a.Value.Index(cty.Zero)
	}
	if text := r.text(name); r.known(name) != nil && r.oneOf(name, text) {
		return text
	}
	return r.table[name].Default
}

func (r *reader) oneOf(name, text string) bool {
	choices := r.table[name].Type.Choices
	if !slices.Contains(choices, text) {
		r.invalid(name, "%s must be one of: %s.%s", name, strings.Join(choices, ", "), lang.Suggest(strings.TrimPrefix(text, ":"), choices))
	}
	return slices.Contains(choices, text)
}

// list takes a list of strings, or one string as a list of one.
func (r *reader) list(name string) (items []string) {
	switch a := r.known(name); {
	case a == nil && r.table[name].Default != "":
		return strings.Split(r.table[name].Default, ", ")
	case a != nil && a.Value.Type().IsPrimitiveType():
		a.Value = cty.TupleVal([]cty.Value{a.Value})
	}
	v, ok := r.value(name)
	if !ok {
		return nil
	}
	for _, item := range v.AsValueSlice() {
		if item.IsNull() || strings.ContainsRune(item.AsString(), 0) {
			r.invalid(name, "%s must not contain null or a NUL character.", name)
			return nil
		}
		items = append(items, item.AsString())
	}
	return items
}

// commaList also splits each string at its commas, and leaves out empty items, as after a last comma.
func (r *reader) commaList(name string) (items []string) {
	for _, text := range r.list(name) {
		for item := range strings.SplitSeq(text, ",") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
	}
	return items
}

// entries calls visit for each entry of a map that is not null, in order of name.
func (r *reader) entries(name string, visit func(key string, v cty.Value)) {
	a := r.known(name)
	if a == nil {
		return
	}
	if t := a.Value.Type(); !t.IsMapType() && !t.IsObjectType() {
		r.errorf(name, "Wrong type for "+name, "%s must be a map; this is of type %s.", name, t.FriendlyName())
		return
	}
	for it := a.Value.ElementIterator(); it.Next(); {
		if key, v := it.Element(); !v.IsNull() {
			visit(key.AsString(), v)
		}
	}
}

// entryText is one entry of a map of strings.
func (r *reader) entryText(name, key string, v cty.Value) (string, bool) {
	text, err := lang.Convert(v, cty.String)
	if err != nil || text.IsNull() {
		r.errorf(name, "Wrong type for "+name,
			"The entry %q of %s must be a string; this is of type %s.", key, name, v.Type().FriendlyName())
		return "", false
	}
	return text.AsString(), true
}

// reference returns the address of the block that an attribute refers to.
func (r *reader) reference(name string) string {
	a := r.known(name)
	if a == nil {
		return ""
	}
	blockType := r.table[name].Type.Refers
	address, ok := lang.Reference(a.Value)
	if !ok || (!strings.HasPrefix(address, blockType+".") && !strings.HasPrefix(address, blockType+"[")) {
		r.invalid(name, "%s must refer to one %s block, without quotes, as in %s = %s.NAME.", name, blockType, name, blockType)
		return ""
	}
	return address
}

// alias reads the cookbook's name for an attribute as the attribute itself.
func (r *reader) alias(cookbook, name string) {
	r.exclusive(name, cookbook)
	if a := r.attribute(cookbook); a != nil && !r.has(name) {
		a.Name = name
	}
}

// obsolete warns of a cookbook property that nothing here needs.
func (r *reader) obsolete(name, why string) {
	if r.has(name) {
		r.warnf(name, name+" has no effect", "%s", why)
	}
}

func (r *reader) nested(b *lang.Block, table *schema.Block) *reader {
	return &reader{block: b, table: table.Attributes(), config: r.config, diags: r.diags}
}

// single is nested for a block that appears at most once. One that is left out has its defaults, and no Type.
func (r *reader) single(table *schema.Block) *reader {
	if at := slices.IndexFunc(r.block.Blocks, func(b *lang.Block) bool { return b.Type == table.Name }); at >= 0 {
		return r.nested(r.block.Blocks[at], table)
	}
	return r.nested(&lang.Block{Range: r.block.Range}, table)
}

// together reports one of two attributes that is given without the other.
func (r *reader) together(a, b string) {
	for _, pair := range [][2]string{{a, b}, {b, a}} {
		if r.has(pair[0]) && !r.has(pair[1]) {
			r.errorf(pair[0], "Missing "+pair[1], "%s needs %s beside it.", pair[0], pair[1])
		}
	}
}

// login returns neither part if a partial load lacks the password.
func (r *reader) login(passwordAttribute string) (username, password string) {
	r.together("username", passwordAttribute)
	if r.known(passwordAttribute) == nil {
		return "", ""
	}
	return r.text("username"), r.text(passwordAttribute)
}

// pemFile reads a certificate or a key. Go's parser would skip one that follows a byte order mark.
func (r *reader) pemFile(name string) []byte {
	if content := r.file(name); content != nil {
		return append([]byte{}, textfile.Decode(content)...)
	}
	return nil
}

// file reads one of the operator's files.
func (r *reader) file(name string) []byte {
	content, err := r.config.files.ReadFile(r.block.Dir, r.text(name))
	if err != nil {
		r.errorf(name, "Cannot read "+name, "%v.", err)
	}
	return content
}
