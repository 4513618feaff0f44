package advice

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/hint"
)

const verbs = `accept|add|allow|apply|ask|bring|change|check|choose|convert|copy|correct|create|declare|delete|describe|` +
	`disarm|drop|enable|end|finish|fix|force|forget|free|give|grant|install|keep|leave|log in|look|lower|make|mark|mount|move|` +
	`name|open|pass|percent-encode|pick|point|put|quote|raise|read|rebuild|remove|rename|renew|repair|repeat|replace|restart|restore|` +
	`run|save|say|see|set|shorten|split|start|stop|` +
	`store|take|try|turn|unset|upgrade|use|wait|wrap|write`

var (
	// laterClause is a command after the fact that it follows from.
	laterClause = regexp.MustCompile(`(?i)([:;.,?] |\n|\b(or|then|otherwise|so) )(` + verbs + "|`?etcdform (apply|defrag|unlock))([ `]|:\n)")
	firstClause = regexp.MustCompile(`(?i)^(` + verbs + `) `)
	// adviceName is that of a variable or function whose text is advice from its first word.
	adviceName = regexp.MustCompile(`(?i)advi[cs]e|hint|instead|remedy|cure`)
)

// givesAdvice goes by the imperative. A text that begins with one is more often a step's summary, or the start of an
// error, so that counts only for a whole sentence, or where the code calls it advice.
func givesAdvice(text string, named bool) bool {
	if len(strings.Fields(text)) < 3 {
		return false
	}
	return laterClause.MatchString(text) || (firstClause.MatchString(text) && (named || strings.HasSuffix(text, ".")))
}

// A literal is a text in the source.
type literal struct {
	text, file string
	line       int
	// function is the one that it stands in, if any.
	function string
}

// source has the product's texts of more than one word, those among them with advice, and the Words in the tests.
type source struct{ texts, messages, words []literal }

func readSource(t *testing.T, root string) (all source) {
	t.Helper()
	files := token.NewFileSet()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		name, err := filepath.Rel(root, path)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		isTest := strings.HasSuffix(name, "_test.go") || strings.HasSuffix(filepath.Dir(name), "test") || strings.HasPrefix(name, "test/")
		ast.PreorderStack(file, nil, func(node ast.Node, stack []ast.Node) bool {
			text, ok := textOf(node)
			found := literal{text: text, file: name, line: files.Position(node.Pos()).Line, function: functionOf(stack)}
			switch {
			case !ok:
			case isTest && isWords(stack[len(stack)-1]):
				all.words = append(all.words, found)
			case !isTest && !strings.HasPrefix(name, "packaging/") && strings.Contains(text, " "):
				if all.texts = append(all.texts, found); !isHelp(stack) && givesAdvice(text, calledAdvice(stack)) {
					all.messages = append(all.messages, found)
				}
			}
			return !ok
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

var capital = regexp.MustCompile(`\B[A-Z]`)

// textOf joins literals that are only split for the length of a line, and spells the hints among them.
func textOf(node ast.Node) (string, bool) {
	switch n := node.(type) {
	case *ast.BasicLit:
		text, err := strconv.Unquote(n.Value)
		return text, n.Kind == token.STRING && err == nil
	case *ast.SelectorExpr:
		if !isName(n.X, "hint") {
			break
		}
		// A hint is its constant's name in lower case, between two marks.
		marked := strings.Replace(hint.Yes, "yes", strings.ToLower(capital.ReplaceAllString(n.Sel.Name, "-$0")), 1)
		return spell(marked), spell(marked) != marked
	case *ast.BinaryExpr:
		left, leftOK := textOf(n.X)
		right, rightOK := textOf(n.Y)
		return left + right, n.Op == token.ADD && leftOK && rightOK
	}
	return "", false
}

func functionOf(stack []ast.Node) string {
	for _, node := range stack {
		if f, ok := node.(*ast.FuncDecl); ok {
			return f.Name.Name
		}
	}
	return ""
}

func isName(expression ast.Expr, names ...string) bool {
	name, ok := expression.(*ast.Ident)
	return ok && slices.Contains(names, name.Name)
}

func isWords(parent ast.Node) bool {
	call, ok := parent.(*ast.CallExpr)
	if !ok {
		return false
	}
	function, ok := call.Fun.(*ast.SelectorExpr)
	return ok && isName(function.X, "advice") && function.Sel.Name == "Words"
}

// isHelp reports whether a text describes a command, and so answers no fault.
func isHelp(stack []ast.Node) bool {
	field, ok := stack[len(stack)-1].(*ast.KeyValueExpr)
	return ok && isName(field.Key, "Use", "Short", "Long", "Example")
}

func calledAdvice(stack []ast.Node) bool {
	return slices.ContainsFunc(stack, func(node ast.Node) bool {
		var name *ast.Ident
		switch n := node.(type) {
		case *ast.FuncDecl:
			name = n.Name
		case *ast.ValueSpec:
			name = n.Names[0]
		case *ast.AssignStmt:
			name, _ = n.Lhs[0].(*ast.Ident)
		}
		return name != nil && adviceName.MatchString(name.Name)
	})
}
