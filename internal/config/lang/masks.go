package lang

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// Secrets in source text are found with patterns, and each value is lexed on
// its own, because after one missing quote HCL's lexer takes strings for code.
var (
	assignment     = regexp.MustCompile(`(?m)(?:^[ \t]*([\pL_][\pL\pN_-]*)[ \t]*[=:]?|([\pL_][\pL\pN_-]*)"?[ \t]*[=:])[ \t]*`)
	sensitiveCall  = regexp.MustCompile(`\bsensitive\(`)
	variableHeader = regexp.MustCompile(`(?m)^[ \t]*(?:variable|output)\b[ \t]*["\pL_{]`)
	sensitiveFlag  = regexp.MustCompile(`\bsensitive\b[ \t=:"]*[^f \t=:"]`)
	// secretSource matches values that only say where a secret comes from.
	secretSource = regexp.MustCompile(`^(?:(?:var|local|each)(?:\.[\w-]+|\[[\w.]+\])+|(?:env|file)\("[^"]*"\))[\s}]*$`)
)

// span is the bytes from start up to end.
type span struct{ start, end int }

// masks returns the sorted parts of a file that snippets must not show.
func (f *Files) masks(src *source) []span {
	text := src.text
	var masks []span
	if src.values {
		masks = f.varFileMasks(src)
	}
	masks = append(masks, valuesOf(text, span{0, len(text)}, f.secretName)...)
	for _, section := range variableSections(src) {
		if sensitiveFlag.Match(text[section.start:section.end]) {
			masks = append(masks, valuesOf(text, section, nearDefault)...)
		}
	}
	end := 0
	for _, call := range sensitiveCall.FindAllIndex(text, -1) {
		if call[1] > end {
			end = valueEnd(text, call[0])
			masks = append(masks, span{call[1], end})
		}
	}
	slices.SortFunc(masks, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return masks
}

// variableSections returns the variable and output blocks. In a file that does not
// parse, each is taken to run up to the next.
func variableSections(src *source) (sections []span) {
	if src.parsed {
		for _, h := range src.headers {
			if kinds := []string{"variable", "output"}; slices.Contains(kinds, h.kind) || nearest(h.kind, kinds) != "" {
				sections = append(sections, h.span)
			}
		}
		return sections
	}
	for i, start := range variableHeader.FindAllIndex(src.text, -1) {
		if i > 0 {
			sections[i-1].end = start[0]
		}
		sections = append(sections, span{start[0], len(src.text)})
	}
	return sections
}

// A misspelt attribute is an error, so its line is sure to be shown.
func nearDefault(name string) bool {
	return name == "default" || name == "value" || nearest(name, []string{"default"}) != ""
}

// secretName also accepts names like "password", because Format has no block types.
func (f *Files) secretName(name string) bool {
	if f.secretAttributes[name] || strings.HasSuffix(strings.ToLower(name), "password") {
		return true
	}
	return nearest(name, append(sortedKeys(f.secretAttributes), "password")) != ""
}

// valuesOf finds the values given to chosen names within a section.
func valuesOf(text []byte, section span, chosen func(name string) bool) (values []span) {
	verdicts := map[string]bool{}
	end := 0
	for _, m := range assignment.FindAllSubmatchIndex(text[section.start:section.end], -1) {
		start := section.start + m[1]
		name := string(text[section.start+max(m[2], m[4]) : section.start+max(m[3], m[5])])
		if _, ok := verdicts[name]; !ok {
			verdicts[name] = chosen(name)
		}
		if start < end || !verdicts[name] {
			continue
		}
		// A value that has slipped to the next line is still the value.
		start = len(text) - len(bytes.TrimLeft(text[start:], " \t\n"))
		if end = valueEnd(text, start); !secretSource.Match(text[start:end]) {
			values = append(values, span{start, end})
		}
	}
	return values
}

// varFileMasks hides all of a var file but the names, and the values of
// variables known not to be sensitive.
func (f *Files) varFileMasks(src *source) (masks []span) {
	text := src.text
	for start := 0; start < len(text); {
		public := false
		line := text[start:lineEnd(text, start)]
		if m := assignment.FindSubmatchIndex(line); m != nil && m[2] >= 0 && bytes.ContainsAny(line[:m[1]], "=:") {
			public = f.publicVariables[string(line[m[2]:m[3]])]
			start += m[1]
		}
		end := valueEnd(text, start)
		switch {
		case public && src.parsed && end < len(text):
			start = end
		case public:
			// What follows a broken or a huge value may be the next variable.
			start = lineEnd(text, start)
		}
		if start < end {
			masks = append(masks, span{start, end})
		}
		start = end + 1
	}
	return masks
}

func lineEnd(text []byte, from int) int {
	if i := bytes.IndexByte(text[from:], '\n'); i >= 0 {
		return from + i
	}
	return len(text)
}

// valueEnd returns the first line end that is outside the brackets, strings and
// heredocs of the value at start. For a broken or a huge value it is the end of text.
func valueEnd(text []byte, start int) int {
	for size := lineEnd(text, start) + 1 - start; size <= maxTextSize; size *= 4 {
		tokens, _ := hclsyntax.LexConfig(text[start:min(start+size, len(text))], "", hcl.Pos{Byte: start})
		n := nesting{levels: []level{{}}}
		for _, token := range beforeOpenComment(tokens) {
			n.step(&token, nil)
			switch {
			case token.Type == hclsyntax.TokenLessThan && bytes.HasPrefix(text[token.Range.Start.Byte:], []byte("<<")):
				// A heredoc whose first line is malformed.
				return len(text)
			case len(n.levels) == 1 && bytes.HasSuffix(token.Bytes, []byte("\n")):
				return token.Range.End.Byte - 1
			}
		}
		if start+size >= len(text) {
			break
		}
	}
	return len(text)
}
