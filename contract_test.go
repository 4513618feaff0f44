package etcdform_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/contract"
)

// The fields' tags and the constants' values are also the command's JSON.
func TestAPIKeepsTheContract(t *testing.T) {
	names, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	var offered []string
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		ast.FileExports(file)
		ast.Inspect(file, func(node ast.Node) bool {
			offered = append(offered, declarations(node)...)
			_, hasBody := node.(*ast.FuncDecl)
			return !hasBody
		})
	}
	contract.Check(t, "api", offered)
}

func declarations(node ast.Node) (lines []string) {
	switch node := node.(type) {
	case *ast.FuncDecl:
		owner := ""
		if node.Recv != nil {
			owner = strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*") + "."
		}
		if name := owner + node.Name.Name; ast.IsExported(name) {
			lines = append(lines, name+" "+types.ExprString(node.Type))
		}
	case *ast.ValueSpec:
		line := node.Names[0].Name
		if len(node.Values) > 0 {
			if literal, ok := node.Values[0].(*ast.BasicLit); ok {
				line += " = " + literal.Value
			}
		}
		lines = append(lines, line)
	case *ast.TypeSpec:
		fields, ok := node.Type.(*ast.StructType)
		if !ok {
			return []string{node.Name.Name + " " + types.ExprString(node.Type)}
		}
		lines = append(lines, node.Name.Name+" struct")
		for _, field := range fields.Fields.List {
			rest := types.ExprString(field.Type)
			if field.Tag != nil {
				rest += " " + field.Tag.Value
			}
			if len(field.Names) == 0 {
				lines = append(lines, node.Name.Name+" embeds "+rest)
			}
			for _, name := range field.Names {
				lines = append(lines, node.Name.Name+"."+name.Name+" "+rest)
			}
		}
	}
	return lines
}

// Programs go by the kinds of change and the codes of errors and findings, so those are a part of the contract.
func TestKindsAndCodesKeepTheContract(t *testing.T) {
	var offered []string
	for _, name := range []string{"internal/change/kind.go", "internal/change/errors.go", "internal/status/finding.go"} {
		source, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, found := range regexp.MustCompile(`(Kind|Code|FindingCode) = "(\w+)"`).FindAllStringSubmatch(string(source), -1) {
			offered = append(offered, strings.ToLower(found[1])+" "+found[2])
		}
	}
	contract.Check(t, "words", offered)
}
