// Package manual reads the README and the pages under docs for tests, and keeps the generated pages current.
package manual

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// A Page is one Markdown file, or a section of one.
type Page struct {
	t *testing.T
	// Name is for messages.
	Name     string
	Blocks   []Block
	headings []string
	links    []string
}

// A Block is fenced code.
type Block struct {
	Language, Text string
	// heading is the nearest one above the block.
	heading string
}

// Read takes a path from the top of the repository.
func Read(t *testing.T, name string) Page {
	t.Helper()
	source, err := os.ReadFile(filepath.Join(root(t), name))
	if err != nil {
		t.Fatal(err)
	}
	page, heading := Page{t: t, Name: name}, ""
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	err = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Heading:
			heading = string(node.Lines().Value(source))
			page.headings = append(page.headings, heading)
		case *ast.FencedCodeBlock:
			page.Blocks = append(page.Blocks, Block{string(node.Language(source)), string(node.Lines().Value(source)), heading})
		case *ast.Link:
			page.links = append(page.links, string(node.Destination))
		}
		return ast.WalkContinue, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return page
}

// Guide reads docs/guides/NAME.md.
func Guide(t *testing.T, name string) Page {
	t.Helper()
	return Read(t, "docs/guides/"+name+".md")
}

// Under returns the code between a heading and the next one. There must be some.
func (p Page) Under(heading string) Page {
	p.t.Helper()
	section := Page{t: p.t, Name: p.Name + ", " + heading}
	section.Blocks = slices.DeleteFunc(slices.Clone(p.Blocks), func(b Block) bool { return b.heading != heading })
	if len(section.Blocks) == 0 {
		p.t.Fatalf("%s has no code under %q", p.Name, heading)
	}
	return section
}

// Code joins the blocks in one language. There must be one.
func (p Page) Code(language string) string {
	p.t.Helper()
	var code strings.Builder
	for _, b := range p.Blocks {
		if b.Language == language {
			code.WriteString(b.Text)
		}
	}
	if code.Len() == 0 {
		p.t.Fatalf("%s has no %s block", p.Name, language)
	}
	return code.String()
}

// Generated fails the test unless the page has this content. With update, it writes the page first.
func Generated(t *testing.T, name, content string, update bool) {
	t.Helper()
	path := filepath.Join(root(t), name)
	if update {
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	current, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(content, string(current)); diff != "" {
		t.Errorf("%s is stale; run this test with -update\n%s", name, diff)
	}
}

// root is the nearest directory above the test's that has go.mod.
func root(t *testing.T) string {
	t.Helper()
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatalf("go.mod not found: %v", err)
	return ""
}
