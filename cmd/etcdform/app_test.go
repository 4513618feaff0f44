package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func invoke(t *testing.T, args ...string) (code int, stdout string) {
	t.Helper()
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	var out, errOut strings.Builder
	a := &app{stdin: strings.NewReader(""), stdout: &out, stderr: &errOut}
	return a.run(t.Context(), append(args, "--root", t.TempDir())), out.String()
}

func TestFailuresAreOneDocument(t *testing.T) {
	for _, args := range [][]string{
		{"plan", "--no-such-flag", "--json"},
		{"no-such-command", "--json"},
		{"apply", "--json", "--var", "nameless", t.TempDir()},
		{"status", "--json", t.TempDir()},
		{"fmt", "--json", t.TempDir()},
	} {
		code, stdout := invoke(t, args...)
		var document struct {
			Format int
			Error  string
		}
		if err := json.Unmarshal([]byte(stdout), &document); err != nil || code != 1 || document.Format != 1 || document.Error == "" {
			t.Errorf("%q: exit %d, %v:\n%s", args, code, err, stdout)
		}
	}
}

func TestFmt(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "prod.vars.hcl"), []byte("token=\"hunter2\"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if code, diff := invoke(t, "fmt", "--check", "--diff", dir); code != 1 || !strings.Contains(diff, `+token = "..."`) || strings.Contains(diff, "hunter2") {
		t.Errorf("exit %d:\n%s", code, diff)
	}
	if code, names := invoke(t, "fmt", dir); code != 0 || !strings.Contains(names, "prod.vars.hcl") {
		t.Errorf("exit %d:\n%s", code, names)
	}
	if code, _ := invoke(t, "fmt", "--check", dir); code != 0 {
		t.Error("the file is still not formatted")
	}
}

func TestFmtDiffHidesTheLoginOfAURL(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("main.hcl", []byte(`mirror="https://ops:hunter2@mirror.example"`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, diff := invoke(t, "fmt", "--diff"); !strings.Contains(diff, `+mirror = "..."`) || strings.Contains(diff, "hunter2") {
		t.Error(diff)
	}
}

func TestOutputShowsWarnings(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("TF_VAR_env", "prod")
	if err := os.WriteFile("main.hcl", []byte("variable \"env\" { default = \"dev\" }\noutput \"x\" { value = var.env }\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var stdout, stderr strings.Builder
	code := (&app{stdout: &stdout, stderr: &stderr}).run(t.Context(), []string{"output", "x", "--raw", "--root", t.TempDir()})
	if code != 0 || stdout.String() != "dev" || !strings.Contains(stderr.String(), "TF_VAR_env does not set var.env") {
		t.Errorf("exit %d, stdout %q, stderr:\n%s", code, &stdout, &stderr)
	}
}

func TestRemoval(t *testing.T) {
	t.Setenv("SUDO_USER", "")
	t.Chdir("../..")
	a := &app{program: "/tmp/go-build123/b001/exe/etcdform", root: "my dir", vars: []string{"password=hunter2"}}
	want := "go run ./cmd/etcdform destroy --delete-data --root 'my dir' examples/quickstart  # add the same --var flags"
	if got := a.removal([]string{"examples/quickstart"}); got != want {
		t.Errorf("got %s", got)
	}
}

func TestSlipsGetAHint(t *testing.T) {
	t.Chdir(t.TempDir())
	const key = "etcd_key \"app\" {\n  endpoints = [\"http://127.0.0.1:1\"]\n  value = \"v\"\n"
	for name, text := range map[string]string{
		"each.hcl":      key + "for_each = toset([\"/a\"])\n}",
		"count.hcl":     key + "count = 2\n}",
		"resource.hcl":  `resource "etcd_key" "a" {}`,
		"var.hcl":       `variable "x" {}`,
		"prod.vars.hcl": `x = "hunter2"`,
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for args, want := range map[string]string{
		"init":                                    "need no init",
		"apply --auto-approve":                    "--yes",
		"plan -var a=hunter2":                     "write --var",
		"plan -var=a=hunter2":                     "write --var",
		"plan --var hunter2":                      "--var needs a name and a value",
		"plan --var a=b --var hunter2":            "--var 2 of 2 needs",
		"validate resource.hcl":                   `write etcd_key "a" {`,
		"validate count.hcl":                      "with for_each",
		"validate var.hcl prod.vars.hcl":          "--var-file prod.vars.hcl",
		"validate each.hcl --target etcd_key.web": "Did you mean etcd_key.app?",
	} {
		code, stdout := invoke(t, append(strings.Fields(args), "--json")...)
		var document struct{ Error string }
		if err := json.Unmarshal([]byte(stdout), &document); err != nil || code != 1 || !strings.Contains(document.Error, want) || strings.Contains(stdout, "hunter2") {
			t.Errorf("%s: exit %d, %v; want %q in:\n%s", args, code, err, want, stdout)
		}
	}
}
