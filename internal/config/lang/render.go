package lang

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/mitchellh/go-wordwrap"
	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform/internal/secret"
)

const (
	maxRendered     = 20
	wrapWidth       = 78
	maxSnippetLines = 6
	maxSnippetWidth = 160
	maxDetail       = 2000
)

// renderer writes diagnostics in HCL's text form. HCL's own writer cannot mask
// or cut a snippet.
type renderer struct {
	out     strings.Builder
	files   *Files
	secrets secret.Filter
	// masks are those of the files that a snippet has come from.
	masks map[*source][]span
}

// Render returns diagnostics as text with file, line and snippet, errors first
// and without secrets.
func (f *Files) Render(diags hcl.Diagnostics) string {
	r := renderer{files: f, secrets: secret.NewDiagnosticFilter(f.Secrets()), masks: map[*source][]span{}}
	diags = slices.Clone(diags)
	slices.SortStableFunc(diags, func(a, b *hcl.Diagnostic) int { return int(a.Severity - b.Severity) })
	for _, d := range diags[:min(len(diags), maxRendered)] {
		r.diagnostic(d)
	}
	switch more := len(diags) - maxRendered; {
	case len(diags.Errs()) >= maxErrors:
		r.printf("... and at least %d more.\n", more)
	case more > 0:
		r.printf("... and %d more.\n", more)
	}
	return r.out.String()
}

func (r *renderer) printf(format string, args ...any) { fmt.Fprintf(&r.out, format, args...) }

func (r *renderer) diagnostic(d *hcl.Diagnostic) {
	severity := "Error"
	if d.Severity == hcl.DiagWarning {
		severity = "Warning"
	}
	r.printf("%s: %s\n\n", severity, printable(r.secrets.Text(d.Summary)))
	if d.Subject != nil && d.Subject.Filename != "" {
		r.snippet(*d.Subject)
		r.values(d)
	}
	if d.Detail != "" {
		r.printf("%s\n\n", wordwrap.WrapString(printable(cut(r.secrets.Text(d.Detail), 0, maxDetail)), wrapWidth))
	}
}

func (r *renderer) snippet(at hcl.Range) {
	r.printf("  on %s line %d", printable(at.Filename), at.Start.Line)
	src := r.files.sources[at.Filename]
	if src == nil {
		r.printf("\n\n")
		return
	}
	if _, ok := r.masks[src]; !ok {
		r.masks[src] = r.files.masks(src)
	}
	text := src.text
	from := min(max(at.Start.Byte, 0), len(text))
	r.printf("%s:\n", printable(cut(src.blockAt(from), 0, maxSnippetWidth)))
	start := bytes.LastIndexByte(text[:from], '\n') + 1
	for i := range maxSnippetLines {
		end := lineEnd(text, start)
		line := r.secrets.Text(masked(text, span{start, end}, r.masks[src]))
		r.printf("%4d: %s\n", at.Start.Line+i, printable(cut(line, from-start, maxSnippetWidth)))
		start = end + 1
		if start >= min(at.End.Byte, len(text)) {
			break
		}
	}
	r.printf("\n")
}

func (s *source) blockAt(offset int) string {
	for _, h := range s.headers {
		if h.span.start <= offset && offset < h.span.end {
			name := ", in " + h.kind
			for _, label := range h.labels {
				name += " " + strconv.Quote(label)
			}
			return name
		}
	}
	return ""
}

func masked(text []byte, line span, masks []span) string {
	var b strings.Builder
	next := line.start
	for _, m := range masks {
		if m.end <= next || m.start >= line.end || next >= line.end {
			continue
		}
		if m.start > next || next == line.start {
			b.Write(text[next:max(m.start, next)])
			b.WriteString(secret.Hidden)
		}
		next = min(m.end, line.end)
	}
	b.Write(text[next:line.end])
	return b.String()
}

// values writes the "with var.x as ..." lines.
func (r *renderer) values(d *hcl.Diagnostic) {
	if d.Expression == nil || d.EvalContext == nil {
		return
	}
	var lines []string
	for _, t := range d.Expression.Variables() {
		v, diags := t.TraverseAbs(d.EvalContext)
		if diags.HasErrors() || !v.IsKnown() || v.ContainsMarked() || len(lines) == maxSnippetLines {
			continue
		}
		name := t.RootName()
		for i := 1; i < len(t); i++ {
			if key, _ := step(t, i); isIdentifier(key) {
				name += "." + key
			} else {
				name += index(key)
			}
		}
		if line := name + " " + r.describe(v); !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	if len(lines) > 0 {
		slices.Sort(lines)
		r.printf("with %s.\n\n", strings.Join(lines, ",\n     "))
	}
}

func (r *renderer) describe(v cty.Value) string {
	text, primitive := AsString(v)
	switch {
	case v.IsNull():
		return "set to null"
	case v.Type() == cty.String:
		return "as " + strconv.Quote(cut(r.secrets.Text(text), 0, wrapWidth))
	case primitive:
		return "as " + cut(text, 0, wrapWidth)
	case v.LengthInt() == 1:
		return "as " + v.Type().FriendlyName() + " with 1 element"
	}
	return fmt.Sprintf("as %s with %d elements", v.Type().FriendlyName(), v.LengthInt())
}

// cut returns about width bytes of text, around the offset focus.
func cut(text string, focus, width int) string {
	if len(text) <= width {
		return text
	}
	start := min(max(focus-width/2, 0), len(text)-width)
	part := strings.ToValidUTF8(text[start:start+width], "")
	if start > 0 {
		part = "..." + part
	}
	if start+width < len(text) {
		part += "..."
	}
	return part
}

// printable keeps a file's control characters from reaching a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return utf8.RuneError
		}
		return r
	}, text)
}
