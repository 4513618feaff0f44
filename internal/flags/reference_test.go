package flags

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"text/template"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/etcdform/etcdform/test/manual"
)

var update = flag.Bool("update", false, "rewrite docs/reference/settings.md")

func TestReferencePageIsCurrent(t *testing.T) {
	manual.Generated(t, "docs/reference/settings.md", referencePage(t), *update)
}

func referencePage(t *testing.T) string {
	var rows struct{ Current, Older, Gates, File []string }
	line := func(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |" }
	for _, name := range Names() {
		switch def := row(name); {
		case def.kind == kindRefused:
			rows.Current = append(rows.Current, line(code(name), "", "none", "", "", descriptions[def.name]+". "+def.instead))
		case def.successor != "":
			rows.Older = append(rows.Older, line(code(name), def.in.String(), code(def.successor)))
		case def.gate != "":
			rows.Older = append(rows.Older, line(code(name), def.in.String(), "the gate "+code(def.gate)))
		default:
			example := code(string(hclwrite.TokensForValue(Example(name)).Bytes()))
			rows.Current = append(rows.Current,
				line(code(name), typeCell(def), versionsCell(def), defaultCell(def), example, helpCell(def)))
		}
		if def := row(name); def.key == noKey {
			rows.File = append(rows.File, line(code(name), "no version"))
		} else if def.keyIn.first != nil {
			rows.File = append(rows.File, line(code(name), def.keyIn.String()))
		}
	}
	for _, g := range gates {
		rows.Gates = append(rows.Gates, line(code(g.name), g.in.String(), code(fmt.Sprint(g.on))))
	}
	var page strings.Builder
	if err := template.Must(template.ParseFiles("testdata/settings.md.tmpl")).Execute(&page, rows); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}

func typeCell(def setting) string {
	if def.unit != 0 {
		return "duration, or " + unitName(def.unit)
	}
	return map[kind]string{
		kindText: "string", kindBool: "bool", kindNumber: "number", kindDuration: "duration",
		kindRetention: "duration, or hours or revisions", kindFile: "path", kindDirectory: "path", kindJSON: "JSON",
		kindAuthToken: "string", kindList: "list", kindJoined: "list", kindURLs: "URLs", kindListen: "URLs",
		kindCluster: "map or list", kindGates: "map or list",
	}[def.kind]
}

func versionsCell(def setting) string {
	text := def.in.String()
	if def.in.first == nil && def.in.gone == 0 {
		text = "all"
	}
	if old, ok := predecessor(def.name); ok && old.kind == def.kind && len(def.in.first) > 0 {
		text += "; by its older name " + old.in.String()
	}
	return text
}

func defaultCell(def setting) string {
	first := code(def.defaultIn(oldest))
	if def.then.from == 0 {
		return first
	}
	return strings.TrimPrefix(fmt.Sprintf("%s; %s from %s", first, code(def.then.def), def.then.from), "; ")
}

func helpCell(def setting) string {
	if def.kind == kindText && def.oneOf != nil {
		return descriptions[def.name] + ". One of `" + strings.Join(def.oneOf, "`, `") + "`"
	}
	return descriptions[def.name]
}
