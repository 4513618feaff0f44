package config

import (
	"bytes"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2/hclwrite"
)

// passwords is an environment that sets the variables that hold passwords.
func passwords(name string) (string, bool) {
	return "quince-77", strings.HasPrefix(name, "ETCDFORM_VAR_") && strings.HasSuffix(name, "_password")
}

func TestExamplesHaveNoDefaultSecrets(t *testing.T) {
	examples := os.DirFS("../../examples")
	files, err := fs.Glob(examples, "*/main.hcl")
	noError(t, err)
	for _, file := range files {
		c, err := Load(Options{FS: examples, Paths: []string{file}}, byAddress)
		switch {
		case err == nil && len(c.Secrets()) > 0:
			t.Errorf("%s has the secrets %q", file, c.Secrets())
		case file == "auth/main.hcl" && (err == nil || !strings.Contains(err.Error(), "var.root_password has no default")):
			t.Errorf("%s without its variables gives %v", file, err)
		}
	}
}

func TestExamples(t *testing.T) {
	examples := os.DirFS("../../examples")
	files, err := fs.Glob(examples, "*/main.hcl")
	if err != nil || len(files) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, file := range files {
		t.Run(file, func(t *testing.T) {
			c, err := Load(Options{FS: examples, Paths: []string{file}, Getenv: passwords}, byAddress)
			if err != nil {
				t.Fatal(err)
			}
			if warnings := c.Warnings(); warnings != "" {
				t.Error(warnings)
			}
			if text, err := fs.ReadFile(examples, file); err != nil || !bytes.Equal(text, hclwrite.Format(text)) {
				t.Errorf("not formatted, or unreadable: %v", err)
			}
		})
	}
}
