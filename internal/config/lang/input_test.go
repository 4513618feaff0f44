package lang

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

func TestEncodingsReadAndFormatAlike(t *testing.T) {
	const tidy = "key \"ключ\" {\n  value = <<-EOT\n    é 😀\n    ${templatefile(\"t\", {})}\n  EOT\n}\n"
	messy := strings.Replace(tidy, "  value =", "value   =", 1)
	want, _ := load(map[string]string{"main.hcl": tidy, "t": "a\nb"})
	for _, e := range []encoding{
		{}, {crlf: true}, {bom: true}, {utf16: utf16LE, bom: true, crlf: true}, {utf16: utf16BE},
	} {
		raw := e.encode([]byte(messy))
		got, problems := load(map[string]string{"main.hcl": string(raw), "t": string(e.encode([]byte("a\nb")))})
		if got != want || problems != "" {
			t.Errorf("%+v: got %s%s", e, got, problems)
		}
		if formatted, err := Format("main.hcl", raw); err != nil || string(formatted) != string(e.encode([]byte(tidy))) {
			t.Errorf("%+v: formatted as %q, %v", e, formatted, err)
		}
	}
}

func TestRefusedInput(t *testing.T) {
	// Writing a message takes time in proportion to the file, so each is only just too much.
	const many = maxChain + 1
	local := func(expr string) map[string]string {
		return map[string]string{"main.hcl": "locals {\n a = " + expr + "\n}"}
	}
	with := func(files map[string]string, name, text string) map[string]string { files[name] = text; return files }
	deep := strings.Repeat("[", many)
	var nestedLocals strings.Builder
	for i := range 300 {
		fmt.Fprintf(&nestedLocals, "l%d = [local.l%d]\n", i+1, i)
	}
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"no files":    {map[string]string{"notes.txt": ""}, "no configuration files"},
		"size":        {local(strings.Repeat(" ", maxFileSize)), "16 MiB"},
		"Latin-1":     {local("\"\xe9\""), "main.hcl line 2 is not valid UTF-8"},
		"UTF-16":      {map[string]string{"main.hcl": "#\x00\xfd\xff\n\x00\x00\xd8"}, "main.hcl line 2 is not valid UTF-16"},
		"colour":      {local("\x1b[1m1"), "Column 6 holds the invisible character U+001B"},
		"hard space":  {local("\u00a01"), "U+00A0"},
		"brackets":    {local(deep), "Nesting too deep"},
		"mismatched":  {local(strings.Repeat("(]", many)), "Nesting too deep"},
		"blocks":      {map[string]string{"main.hcl": strings.Repeat("a {\n", many)}, "Nesting too deep"},
		"templates":   {local(strings.Repeat(`"${`, many)), "Nesting too deep"},
		"directives":  {local(`"` + strings.Repeat("%{if true}", many)), "Nesting too deep"},
		"unary":       {local(strings.Repeat("!", many)), "Expression too long"},
		"binary":      {local("(" + strings.Repeat("1+\n", many)), "Expression too long"},
		"for":         {local("{for a in b : a => " + strings.Repeat("-\n", many)), "Expression too long"},
		"conditional": {local(strings.Repeat("a?b:", many)), "Expression too long"},
		"index":       {local("a" + strings.Repeat("[b]", many)), "Expression too long"},
		"heredoc":     {local("<<E\n" + strings.Repeat("a\n", maxTextPieces+1) + "E"), "Text too long"},
		"number":      {local("1e999999999"), "Number too large"},
		"range":       {local("range(1000001)"), "1000000"},
		"locals":      {local("1\nl0 = 0\n" + nestedLocals.String()), "Value too large"},
		"var file":    {with(local("1"), "a.vars.hcl", "v = "+deep), "Nesting too deep"},
		"--var":       {map[string]string{"main.hcl": `variable "v" { type = any }`, "vars": "v=" + deep}, "Nesting too deep"},
		"template":    {with(local(`templatefile("t", {})`), "t", "${"+deep), "Nesting too deep"},
		"JSON":        {with(local(`jsondecode(file("t"))`), "t", deep), "levels deep"},
		"YAML":        {with(local(`yamldecode(file("t"))`), "t", strings.Repeat("- ", many)), "levels deep"},
		"YAML, far":   {with(local(`yamldecode(file("t"))`), "t", strings.Repeat("- ", 11_000)), "levels deep"},
		"late":        {local("[\n" + strings.Repeat("\"a\",\n", 5000) + deep), "line 5003"},
		"long lines":  {local(strings.Repeat("["+strings.Repeat(" ", 100)+"\n", maxNesting)), "Nesting too deep"},
		"YAML alias":  {local(`yamldecode("&a [*a]")`), "levels deep"},
	} {
		t.Run(name, func(t *testing.T) {
			_, problems := load(c.files)
			if !strings.Contains(strings.Join(strings.Fields(problems), " "), c.want) || len(problems) > 2000 {
				t.Errorf("want %q in a short message, got:\n%.2000s", c.want, problems)
			}
		})
	}
}

func TestLongFlatInputIsAccepted(t *testing.T) {
	text := "/*" + strings.Repeat("(\n", 50_000) + "*/\nkey \"k\" { value = length([" + strings.Repeat("-1,", 5000) + "]) }"
	if _, problems := load(map[string]string{"main.hcl": text}); problems != "" {
		t.Error(problems)
	}
}

func TestRenderCountsWhatItLeavesOut(t *testing.T) {
	_, problems := load(map[string]string{"main.hcl": strings.Repeat("bogus {}\n", 25)})
	if strings.Count(problems, "Error:") != 20 || !strings.HasSuffix(problems, "and 5 more.\n") {
		t.Error(problems)
	}
}

func TestRealFiles(t *testing.T) {
	dir := t.TempDir()
	main := filepath.Join(dir, "main.hcl")
	const content = "\xff\r\ne\u0301"
	if err := os.WriteFile(main, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(main, filepath.Join(dir, "same.hcl")); err != nil {
		t.Fatal(err)
	}
	names, err := NewFiles(Options{}).discover([]string{dir, main})
	if diff := cmp.Diff([]string{main}, names); diff != "" || err != nil {
		t.Error(diff, err)
	}
	f := NewFiles(Options{})
	if data, err := f.ReadFile(dir, "main.hcl"); string(data) != content || err != nil {
		t.Errorf("read %q, %v", data, err)
	}
	for _, name := range []string{os.DevNull, ".", "~/main.hcl", "absent"} {
		if _, err := f.ReadFile(dir, name); err == nil {
			t.Errorf("%s was read", name)
		}
	}
	if _, err := NewFiles(Options{}).discover([]string{"."}); err == nil {
		t.Error("the working directory was read")
	}
}

func TestFileSetWithLinksAndOddPatterns(t *testing.T) {
	dir := t.TempDir()
	tree := fstest.MapFS{"a.txt": {}, "b.txt": {}, "!.txt": {}, "{x": {}, "real/c.txt": {}}
	for name, target := range map[string]string{"sub/link": "../real", "real/up": "..", "real/self": "self"} {
		tree[name] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(target)}
	}
	if err := os.CopyFS(dir, tree); err != nil {
		t.Fatal(err)
	}
	for pattern, want := range map[string][]string{
		"**/*.txt":    {"!.txt", "a.txt", "b.txt", "real/c.txt"},
		"**/link/*":   {"sub/link/c.txt"},
		"sub/*/*.txt": {"sub/link/c.txt"},
		"[!a].txt":    {"!.txt", "a.txt"},
		"{x":          {"{x"},
		"{./a,b}.txt": {"a.txt", "b.txt"},
		"a.txt/x":     nil,
	} {
		set, err := NewFiles(Options{}).fileSet(dir, pattern)
		if err != nil {
			t.Fatalf("%s: %v", pattern, err)
		}
		var got []string
		for _, name := range set.Elements() {
			got = append(got, name.AsString())
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", pattern, diff)
		}
	}
}

func TestSnippetsHideAwkwardValues(t *testing.T) {
	const variables = "variable \"public\" {}\nvariable \"private\" {\n sensitive = true\n type = number\n}\n"
	huge := strings.Repeat("a", maxTextSize)
	for name, files := range map[string]map[string]string{
		"space after a heredoc's marker": {"main.hcl": "key \"k\" {\n password = <<EOT \nhunter2'\nEOT\n}\n"},
		"comment of several lines":       {"main.hcl": "key \"k\" {\n password = /*\n*/ \"hunter2\" '\n}\n"},
		"after a huge public value":      {"main.hcl": variables, "a.vars.hcl": "public = \"" + huge + "\"\nprivate = \"hunter2\" + 1\n"},
	} {
		if _, problems := load(files); !strings.Contains(problems, "(sensitive)") || strings.Contains(problems, "hunter2") {
			t.Errorf("%s:\n%s", name, problems)
		}
	}
}

func TestJSONReadsAsInCty(t *testing.T) {
	for _, text := range []string{
		`{"a": [1, -2.5e3, null, true, {}], "é": {"b": []}, "c": "e\u0301\n"}`, ` null `, `12345678901234567890.5`, `{"a": 1, "a": 2}`,
		``, `{"a": 1, "a": "2"}`, `[1,]`, `{"a":1,}`, `{"a"}`, `{"a":}`, `{1: 2}`, `[1 2]`, `[1}`, `[`, `{"a": 1`, `]`, `1 2`, `nul`,
	} {
		got, err := jsonDecode(text, func(*surpriseKind, int, string) {})
		want, wantErr := stdlib.JSONDecode(cty.StringVal(text))
		if (err == nil) != (wantErr == nil) || err == nil && !got.RawEquals(want) {
			t.Errorf("%s: got %#v, %v; want %#v, %v", text, got, err, want, wantErr)
		}
	}
}

func TestNumbersConvertAsInCty(t *testing.T) {
	for _, v := range []cty.Value{
		cty.Zero, cty.Zero.Negate(), cty.NumberIntVal(-7), cty.NumberIntVal(1<<53 - 1), cty.NumberFloatVal(1 << 62),
		cty.MustParseNumberVal("1e3"),
		cty.MustParseNumberVal("0.1"), cty.PositiveInfinity, cty.NumberIntVal(7).Mark(sensitive{}), cty.NullVal(cty.Number),
	} {
		got, _ := Convert(v, cty.String)
		if want, _ := convert.Convert(v, cty.String); !got.RawEquals(want) {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
}
