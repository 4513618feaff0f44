package manual

import (
	"fmt"
	"go/ast"
	"go/types"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// documents are the types that the commands print with --json.
var documents = []struct{ commands, typeName string }{
	{"plan, apply, destroy, member, defrag, and snapshot except list", "Result"},
	{"status", "StatusResult"},
	{"doctor", "DoctorResult"},
	{"snapshot list", "SnapshotList"},
	{"import", "ImportResult"},
	{"output", "outputsDocument"},
	{"logs", "logsDocument"},
	{"validate", "validateDocument"},
	{"fmt", "fmtDocument"},
	{"init", "initDocument"},
	{"workspace list", "workspacesDocument"},
	{"unlock", "unlockDocument"},
	{"version", "versionDocument"},
}

// A jsonField is a field of a struct that has a json tag.
type jsonField struct {
	goName, name, comment string
	optional              bool
	goType                ast.Expr
}

// A jsonPage describes Go types by their JSON form.
type jsonPage struct {
	*strings.Builder
	t            *testing.T
	declarations []*ast.GenDecl
	structs      map[string][]jsonField
	// used are the types that the page names, in that order.
	used []string
}

func TestJSONPageIsCurrent(t *testing.T) {
	p := &jsonPage{Builder: newPage("JSON output", "the root package and cmd/etcdform"), t: t, declarations: parse(t, "*.go", "cmd/etcdform/*.go")}
	p.readStructs()
	p.WriteString("\nThese are the documents of [`--json`](runs.md#json). An *optional* field is left out when it is empty. Times are in RFC 3339.\n")
	undescribed := p.withFormat()
	for _, d := range documents {
		fmt.Fprintf(p, "\n## Output of %s\n", d.commands)
		described := len(p.used)
		p.writeStruct(d.typeName)
		for ; described < len(p.used); described++ {
			name := p.used[described]
			fmt.Fprintf(p, "\n### %s\n", name)
			if p.structs[name] != nil {
				p.writeStruct(name)
			} else {
				p.writeValues(name)
			}
		}
		undescribed = slices.DeleteFunc(undescribed, func(name string) bool { return name == d.typeName })
	}
	if len(undescribed) > 0 {
		t.Errorf("documents lacks %s", undescribed)
	}
	Generated(t, "docs/reference/json.md", p.String(), *update)
}

func (p *jsonPage) readStructs() {
	p.structs = map[string][]jsonField{}
	for _, declaration := range p.declarations {
		for _, spec := range declaration.Specs {
			named, ok := spec.(*ast.TypeSpec)
			if !ok {
				continue
			}
			if fields, ok := named.Type.(*ast.StructType); ok {
				p.structs[named.Name.Name] = p.jsonFields(fields)
			}
		}
	}
}

func (p *jsonPage) jsonFields(s *ast.StructType) (fields []jsonField) {
	for _, field := range s.Fields.List {
		if field.Tag != nil {
			name, _, optional := strings.Cut(reflect.StructTag(literal(p.t, field.Tag)).Get("json"), ",")
			fields = append(fields, jsonField{field.Names[0].Name, name, oneLine(field.Doc), optional, field.Type})
		}
	}
	return fields
}

// withFormat returns the structs that are whole documents.
func (p *jsonPage) withFormat() (names []string) {
	for name, fields := range p.structs {
		if slices.ContainsFunc(fields, func(f jsonField) bool { return f.name == "format" }) {
			names = append(names, name)
		}
	}
	return names
}

func (p *jsonPage) writeStruct(name string) {
	fields := p.structs[name]
	if fields == nil {
		p.t.Fatalf("there is no struct %s with JSON fields", name)
	}
	jsonNames := map[string]string{}
	for _, f := range fields {
		jsonNames[f.goName] = f.name
	}
	p.WriteString("\n| Field | Type | Notes |\n|---|---|---|\n")
	for _, f := range fields {
		kind := p.typeName(f.goType)
		if f.optional {
			kind = strings.TrimSuffix(kind, " or null") + ", *optional*"
		}
		fmt.Fprintf(p, "| `%s` | %s | %s |\n", f.name, kind, inJSONTerms(f.comment, jsonNames))
	}
}

func (p *jsonPage) writeValues(typeName string) {
	p.WriteString("\n| Value | Notes |\n|---|---|\n")
	for _, constant := range p.values(typeName) {
		value := literal(p.t, constant.Values[0])
		fmt.Fprintf(p, "| `%s` | %s |\n", value, inJSONTerms(oneLine(constant.Doc), map[string]string{constant.Names[0].Name: value}))
	}
}

func (p *jsonPage) values(typeName string) (all []*ast.ValueSpec) {
	for _, declaration := range p.declarations {
		all = append(all, constants(declaration, typeName)...)
	}
	return all
}

func (p *jsonPage) typeName(goType ast.Expr) string {
	switch goType := goType.(type) {
	case *ast.StarExpr:
		return p.typeName(goType.X) + " or null"
	case *ast.ArrayType:
		return "list of " + p.typeName(goType.Elt)
	case *ast.MapType:
		return "map of " + p.typeName(goType.Value)
	}
	switch name := strings.TrimPrefix(types.ExprString(goType), "etcdform."); name {
	case "string", "bool":
		return name
	case "int", "int64":
		return "number"
	case "time.Time":
		return "time"
	case "json.RawMessage":
		return "any value"
	default:
		if p.structs[name] == nil && p.values(name) == nil {
			p.t.Fatalf("the JSON form of %s is unknown", name)
		}
		if !slices.Contains(p.used, name) {
			p.used = append(p.used, name)
		}
		return fmt.Sprintf("[%s](#%s)", name, anchor(name))
	}
}

var goName = regexp.MustCompile(`\[[\w.*]+\]|\w+`)

// inJSONTerms replaces the Go names in a doc comment with the JSON names.
func inJSONTerms(comment string, jsonNames map[string]string) string {
	return goName.ReplaceAllStringFunc(comment, func(word string) string {
		switch {
		case word == "[ErrorCode]":
			return "[code](codes.md#error-codes)"
		case word == "[StatusResult]":
			return "[status](#output-of-status)"
		case word == "nil":
			return "null"
		case strings.HasPrefix(word, "["):
			return "the Go API's `" + strings.Trim(word, "[]") + "`"
		case jsonNames[word] != "":
			return "`" + jsonNames[word] + "`"
		}
		return word
	})
}
