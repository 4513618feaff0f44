package manual

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the generated pages")

// parse returns the declarations of the Go files that match, without tests.
func parse(t *testing.T, patterns ...string) (declarations []*ast.GenDecl) {
	t.Helper()
	for _, name := range glob(t, patterns...) {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(root(t), name), nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			if general, ok := declaration.(*ast.GenDecl); ok {
				declarations = append(declarations, general)
			}
		}
	}
	return declarations
}

// constants returns those of one type in a declaration.
func constants(declaration *ast.GenDecl, typeName string) (all []*ast.ValueSpec) {
	for _, spec := range declaration.Specs {
		if value, ok := spec.(*ast.ValueSpec); ok && declaration.Tok == token.CONST && value.Type != nil && types.ExprString(value.Type) == typeName {
			all = append(all, value)
		}
	}
	return all
}

func literal(t *testing.T, expression ast.Expr) string {
	t.Helper()
	text, err := strconv.Unquote(expression.(*ast.BasicLit).Value)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func oneLine(comment *ast.CommentGroup) string {
	return strings.Join(strings.Fields(comment.Text()), " ")
}

func newPage(title, source string) *strings.Builder {
	page := &strings.Builder{}
	fmt.Fprintf(page, "# %s\n\n<!-- Generated from %s by: go test ./test/manual -update -->\n", title, source)
	return page
}

func TestCodesPageIsCurrent(t *testing.T) {
	page := newPage("Kinds and codes", "internal/change and internal/status")
	for _, section := range []struct{ title, file, typeName string }{
		{"Kinds of change", "internal/change/kind.go", "Kind"},
		{"Error codes", "internal/change/errors.go", "Code"},
		{"Findings", "internal/status/finding.go", "FindingCode"},
	} {
		fmt.Fprintf(page, "\n## %s\n", section.title)
		for _, declaration := range parse(t, section.file) {
			for i, constant := range constants(declaration, section.typeName) {
				if i == 0 {
					fmt.Fprintf(page, "\n%s\n\n| Name | Meaning |\n|---|---|\n", oneLine(declaration.Doc))
				}
				if constant.Comment == nil {
					t.Errorf("%s: %s needs a comment on its line, for the manual", section.file, constant.Names[0])
				}
				fmt.Fprintf(page, "| `%s` | %s |\n", literal(t, constant.Values[0]), oneLine(constant.Comment))
			}
		}
	}
	Generated(t, "docs/reference/codes.md", page.String(), *update)
}

func TestMetricsPageIsCurrent(t *testing.T) {
	page := newPage("Metrics of watch", "internal/monitor/metrics.go")
	page.WriteString("\n| Metric | Labels | Meaning |\n|---|---|---|\n")
	for _, declaration := range parse(t, "internal/monitor/metrics.go") {
		for node := range ast.Preorder(declaration) {
			call, ok := node.(*ast.CallExpr)
			if !ok || types.ExprString(call.Fun) != "define" {
				continue
			}
			var labels []string
			for _, label := range call.Args[2:] {
				labels = append(labels, "`"+literal(t, label)+"`")
			}
			fmt.Fprintf(page, "| `etcdform_%s` | %s | %s |\n", literal(t, call.Args[0]), strings.Join(labels, ", "), literal(t, call.Args[1]))
		}
	}
	Generated(t, "docs/reference/metrics.md", page.String(), *update)
}
