package adopt

import (
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/mitchellh/go-wordwrap"
	"github.com/zclconf/go-cty/cty"
)

// The functions here write HCL without indentation, which hclwrite.Format adds.

// width leaves room for the indentation in a line of 120 columns.
const width = 110

func literal(v cty.Value) string { return string(hclwrite.TokensForValue(v).Bytes()) }

func list(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = literal(cty.StringVal(item))
	}
	if line := strings.Join(quoted, ", "); len(line) < width-20 {
		return "[" + line + "]"
	}
	return "[\n" + strings.Join(quoted, ",\n") + ",\n]"
}

func object(entries []attribute) string { return "{\n" + lines(entries) + "}" }

func lines(attributes []attribute) string {
	var text strings.Builder
	for _, a := range attributes {
		text.WriteString(comment(a.comment) + a.name + " = " + a.value + "\n")
	}
	return text.String()
}

// groups is lines with an empty one between groups.
func groups(attributes []attribute) string {
	var text strings.Builder
	for i, a := range attributes {
		if i > 0 && a.group != attributes[i-1].group {
			text.WriteString("\n")
		}
		text.WriteString(lines([]attribute{a}))
	}
	return text.String()
}

// comment keeps text from a host inside the comment, whatever that text holds.
func comment(texts ...string) string {
	var out strings.Builder
	for _, text := range texts {
		text = strings.Map(func(r rune) rune {
			if unicode.IsPrint(r) {
				return r
			}
			return ' '
		}, text)
		for line := range strings.Lines(wordwrap.WrapString(text, width)) {
			out.WriteString("# " + strings.TrimSpace(line) + "\n")
		}
	}
	return out.String()
}

// block has one line if its body has.
func block(kind, label, body string) string {
	head := kind + " " + literal(cty.StringVal(label))
	if strings.Count(body, "\n") <= 1 {
		return head + " { " + strings.TrimSpace(body) + " }\n"
	}
	return head + " {\n" + body + "}\n"
}
