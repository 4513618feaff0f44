package lang

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/etcdform/etcdform/internal/hint"
)

var update = flag.Bool("update", false, "rewrite the want sections in testdata")

func testTypes() []BlockType {
	common := []string{"on", "value", "password"}
	return []BlockType{
		{Name: "host", Labelled: true, Attributes: []string{"address", "port", "jump"}},
		{Name: "key", Labelled: true, Attributes: common, Secret: []string{"password"}},
		{Name: "service", Labelled: true, Attributes: common, Blocks: []BlockType{
			{Name: "member", Labelled: true, Attributes: common},
			{Name: "tls", Single: true, Attributes: common},
		}},
		{Name: "backend", Labelled: true, Single: true, Attributes: []string{"path"}},
	}
}

func testOptions(files map[string]string) Options {
	fsys := fstest.MapFS{}
	for name, text := range files {
		fsys["config/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	o := Options{FS: fsys, Paths: []string{"/config"}, DisplayDir: "/config"}
	env := pairs(files["env"])
	o.Vars = pairs(files["vars"])
	o.Getenv = func(name string) (string, bool) { v, ok := env[name]; return v, ok }
	for _, name := range sortedKeys(files) {
		if isVarFile(name) && name != "prod.vars.hcl" {
			o.VarFiles = append(o.VarFiles, "/config/"+name)
		}
	}
	return o
}

func pairs(text string) map[string]string {
	m := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		m[name] = value
	}
	return m
}

// load returns the blocks and the rendered diagnostics, as text.
func load(files map[string]string) (blocks, problems string) {
	var out strings.Builder
	loaded, f, diags := Load(testOptions(files), testTypes())
	for _, b := range loaded {
		fmt.Fprintln(&out, b.Address, b.DependsOn)
		writeContents(&out, b, "  ")
	}
	if secrets := f.Secrets(); len(secrets) > 0 && len(diags) == 0 {
		fmt.Fprintf(&out, "secrets: %q\n", secrets)
	}
	return out.String(), hint.Speller(true)(f.Render(diags))
}

func writeContents(out *strings.Builder, b *Block, indent string) {
	for _, a := range b.Attributes {
		text, _ := ctyjson.SimpleJSONValue{Value: a.Value}.MarshalJSON()
		if address, ok := Reference(a.Value); ok {
			text = []byte(address)
		}
		if a.Sensitive {
			text = append(text, " sensitive"...)
		}
		fmt.Fprintf(out, "%s%s = %s\n", indent, a.Name, text)
	}
	for _, nested := range b.Blocks {
		fmt.Fprintf(out, "%s%s %q %q\n", indent, nested.Type, nested.Label, nested.Name)
		writeContents(out, nested, indent+"  ")
	}
}

// Each archive holds a directory, optional vars and env, and what to expect.
func TestConfigurations(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*/*.txtar")
	for _, path := range paths {
		t.Run(path, func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			files := map[string]string{}
			for _, f := range archive.Files {
				files[f.Name] = string(f.Data)
			}
			blocks, problems := load(files)
			if invalid := strings.Contains(path, "invalid"); invalid != (problems != "") {
				t.Errorf("problems:\n%s", problems)
			}
			if strings.Contains(strings.ToLower(problems), "hunter") {
				t.Errorf("a secret is shown:\n%s", problems)
			}
			got := strings.TrimSpace(blocks+problems) + "\n"
			if *update {
				archive.Files = slices.DeleteFunc(archive.Files, func(f txtar.File) bool { return f.Name == "want" })
				archive.Files = append(archive.Files, txtar.File{Name: "want", Data: []byte(got)})
				if err := os.WriteFile(path, txtar.Format(archive), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if diff := cmp.Diff(files["want"], got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestParseAddress(t *testing.T) {
	for text, want := range map[string]string{
		`key["x"]`: `key.x`, `key.é`: `key.é`, `key["/a\"]"]["k"]`: `key["/a\"]"]["k"]`, `key.x.k`: `key.x["k"]`,
		``: ``, `key`: ``, `key.`: ``, `key[x]`: ``, `key./a`: ``, `key.a["b"]["c"]`: ``,
	} {
		if got, err := ParseAddress(text); got != want || (err != nil) != (want == "") {
			t.Errorf("ParseAddress(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	paths, _ := filepath.Glob("testdata/*/*.txtar")
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(archive.Files[0].Data))
	}
	f.Add("\xff\xfek\x00\x00\xd8")
	f.Fuzz(func(t *testing.T, text string) {
		_, problems := load(map[string]string{"main.hcl": text})
		load(map[string]string{"main.hcl": `variable "v" {}`, "a.vars.hcl": text})
		if _, err := Format("main.hcl", []byte(text)); err != nil && problems == "" {
			t.Errorf("a file that loads cannot be formatted: %v", err)
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	for _, n := range []int{10_000, 100_000} {
		var chain strings.Builder
		for i := range n - 1 {
			fmt.Fprintf(&chain, "key \"k%d\" { depends_on = [key.k%d] }\n", i, i+1)
		}
		fmt.Fprintf(&chain, "key \"k%d\" {}\n", n-1)
		for name, text := range map[string]string{
			"chain": chain.String(),
			"set":   fmt.Sprintf("key \"k\" {\n for_each = toset([for i in range(%d) : \"k${i}\"])\n value = upper(each.key)\n}", n),
			"lookup": fmt.Sprintf("locals { m = { for i in range(%d) : \"k${i}\" => i } }\n"+
				"key \"k\" {\n for_each = true ? local.m : {}\n value = lookup(local.m, each.key)\n}", n),
		} {
			b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
				for b.Loop() {
					blocks, _, diags := Load(testOptions(map[string]string{"main.hcl": text}), testTypes())
					if len(diags) > 0 || len(blocks) != n {
						b.Fatal(len(blocks), diags)
					}
				}
			})
		}
	}
}
