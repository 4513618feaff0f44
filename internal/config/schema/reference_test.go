package schema

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/test/manual"
)

var update = flag.Bool("update", false, "rewrite docs/reference/blocks.md")

const introduction = `# Blocks and attributes

<!-- Generated from internal/config/schema by: go test ./internal/config/schema -update -->

Every resource and host also takes [for_each](language.md#repetition) and depends_on. A duration is text such as "30s", "5m" or
"365d", or a number of seconds. The value of a *secret* attribute appears in no output. A name in **bold** is needed even by
[the commands that only observe](commands.md#status).
`

func TestReferencePageIsCurrent(t *testing.T) {
	manual.Generated(t, "docs/reference/blocks.md", referencePage(), *update)
}

func allBlocks() (all []*Block) {
	for _, b := range Blocks {
		all = append(append(all, b), b.Nested...)
	}
	return all
}

func referencePage() string {
	page := &strings.Builder{}
	page.WriteString(introduction)
	var groups []*Group
	link := func(title string) string {
		return fmt.Sprintf("[%s](#%s)", title, strings.ToLower(strings.ReplaceAll(title, " ", "-")))
	}
	for _, b := range allBlocks() {
		var shared, nested []string
		for _, g := range b.Shared {
			if g == Settings {
				shared = append(shared, "[etcd's settings](settings.md)")
				continue
			}
			shared = append(shared, link(g.Title))
			if !slices.Contains(groups, g) {
				groups = append(groups, g)
			}
		}
		for _, n := range b.Nested {
			nested = append(nested, link(n.Name))
		}
		fmt.Fprintf(page, "\n## %s\n", b.Name)
		if shared != nil {
			fmt.Fprintf(page, "\nTakes the attributes of: %s.\n", strings.Join(shared, ", "))
		}
		if nested != nil {
			fmt.Fprintf(page, "\nBlocks inside it: %s.\n", strings.Join(nested, ", "))
		}
		writeTable(page, b.Own)
	}
	page.WriteString("\n## Shared attributes\n")
	for _, g := range groups {
		fmt.Fprintf(page, "\n### %s\n", g.Title)
		writeTable(page, g.Attributes)
	}
	return page.String()
}

func writeTable(page *strings.Builder, attributes []Attribute) {
	if len(attributes) > 0 {
		page.WriteString("\n| Attribute | Type | Default | Meaning |\n|---|---|---|---|\n")
	}
	for _, a := range attributes {
		name, kind, fallback := "`"+a.Name+"`", typeCell(a.Type), ""
		if a.Traits&Observed != 0 {
			name = "**" + name + "**"
		}
		if a.Traits&Secret != 0 {
			kind += ", *secret*"
		}
		if a.Default != "" {
			fallback = "`" + strings.ReplaceAll(a.Default, ", ", "`, `") + "`"
		}
		fmt.Fprintf(page, "| %s | %s | %s | %s |\n", name, kind, fallback, a.Help)
	}
}

func typeCell(t Type) string {
	choices := "`" + strings.Join(t.Choices, "`, `") + "`"
	switch {
	case t.Refers != "":
		return "`" + t.Refers + ".NAME`"
	case t.Choices != nil && t.Value.IsListType():
		return "one or more of " + choices
	case t.Choices != nil:
		return "one of " + choices
	case t.Max == math.MaxInt32:
		return fmt.Sprintf("a number from %d", t.Min)
	case t.Max > 0:
		return fmt.Sprintf("a number from %d to %d", t.Min, t.Max)
	}
	return t.Name
}

func TestDefaultsFitTheirTypes(t *testing.T) {
	for _, b := range allBlocks() {
		for name, a := range b.Attributes() {
			fits := true
			switch {
			case a.Default == "":
			case a.Type.Choices != nil:
				for item := range strings.SplitSeq(a.Default, ", ") {
					fits = fits && slices.Contains(a.Type.Choices, item)
				}
			case a.Type.Value == cty.Bool:
				fits = a.Default == "true" || a.Default == "false"
			case a.Type.Name == ratio.Name:
				n, err := strconv.ParseFloat(a.Default, 64)
				fits = err == nil && n > 0 && n < 1
			case a.Type.Value == cty.Number:
				n, err := strconv.Atoi(a.Default)
				fits = err == nil && n >= a.Type.Min && n <= a.Type.Max
			case a.Type.Name == duration.Name:
				_, fits = flags.Duration(a.Default, time.Second)
			}
			if !fits {
				t.Errorf("%s %s: the default %q does not fit the type", b.Name, name, a.Default)
			}
			if strings.HasSuffix(name, "password") && a.Traits&Secret == 0 {
				t.Errorf("%s %s is not secret", b.Name, name)
			}
		}
	}
}
