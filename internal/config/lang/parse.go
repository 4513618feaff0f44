package lang

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
)

// source is the decoded text of a file, which ranges index.
type source struct {
	text     []byte
	encoding encoding
	// values says that this is a var file.
	values bool
	// parsed says that the file has no syntax error.
	parsed bool
	// headers are those of the top-level blocks, in order.
	headers []header
}

// header names the block that covers a span of a file.
type header struct {
	span   span
	kind   string
	labels []string
}

// parseFile decodes, checks and parses a file, and keeps its text for snippets.
func (f *Files) parseFile(name string, raw []byte, values bool) (*hclsyntax.Body, *hcl.Diagnostic) {
	if len(raw) > maxFileSize {
		return nil, errorAt(hcl.Range{}, "File too large", "%s is %s.", name, errTooLarge)
	}
	text, encoding, problem := decode(name, raw)
	if problem != nil {
		return nil, problem
	}
	src := &source{text: text, encoding: encoding, values: values}
	f.sources[name] = src
	if problem := checkSyntaxLimits(name, text, hclsyntax.LexConfig, true); problem != nil {
		return nil, problem
	}
	if problem := checkLineEnds(name, text); problem != nil {
		return nil, problem
	}
	// HCL wants a line end after a closing heredoc marker.
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(slices.Clip(text), '\n')
	}
	file, diags := hclsyntax.ParseConfig(text, name, hcl.InitialPos)
	if diags.HasErrors() {
		return nil, explainSyntaxError(firstError(diags), text)
	}
	src.parsed = true
	body := file.Body.(*hclsyntax.Body)
	for _, block := range body.Blocks {
		r := block.Range()
		src.headers = append(src.headers, header{span{r.Start.Byte, r.End.Byte}, block.Type, block.Labels})
	}
	return body, nil
}

func parseExpression(name string, text []byte) (hclsyntax.Expression, *hcl.Diagnostic) {
	// In parentheses line ends are insignificant, as they are to ParseExpression.
	if problem := checkSyntaxLimits(name, append([]byte("("), text...), hclsyntax.LexExpression, true); problem != nil {
		return nil, problem
	}
	expr, diags := hclsyntax.ParseExpression(text, name, hcl.InitialPos)
	return expr, firstError(diags)
}

func parseTemplate(name string, raw []byte) (hclsyntax.Expression, *hcl.Diagnostic) {
	text, _, problem := decode(name, raw)
	if problem == nil {
		problem = checkSyntaxLimits(name, text, hclsyntax.LexTemplate, false)
	}
	if problem != nil {
		return nil, problem
	}
	expr, diags := hclsyntax.ParseTemplate(text, name, hcl.InitialPos)
	return expr, firstError(diags)
}

// firstError drops the syntax errors after the first, which mostly come from
// the parser's attempts to recover.
func firstError(diags hcl.Diagnostics) *hcl.Diagnostic {
	for _, d := range diags {
		if d.Severity == hcl.DiagError {
			return d
		}
	}
	return nil
}

func attributesInOrder(body *hclsyntax.Body) []*hclsyntax.Attribute {
	return slices.SortedFunc(maps.Values(body.Attributes), func(a, b *hclsyntax.Attribute) int {
		return cmp.Compare(a.SrcRange.Start.Byte, b.SrcRange.Start.Byte)
	})
}

// Format returns src in the canonical style, with its line ends, byte order
// mark and encoding. The text of a syntax error is a rendered diagnostic.
func Format(name string, src []byte) ([]byte, error) {
	f := NewFiles(Options{})
	if _, problem := f.parseFile(name, src, isVarFile(name)); problem != nil {
		return nil, errors.New(strings.TrimRight(f.Render(hcl.Diagnostics{problem}), "\n"))
	}
	parsed := f.sources[name]
	return parsed.encoding.encode(hclwrite.Format(parsed.text)), nil
}
