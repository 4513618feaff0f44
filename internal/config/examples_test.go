package config

import (
	"bytes"
	"io/fs"
	"os"
	"testing"

	"github.com/hashicorp/hcl/v2/hclwrite"
)

func TestExamples(t *testing.T) {
	examples := os.DirFS("../../examples")
	files, err := fs.Glob(examples, "*/main.hcl")
	if err != nil || len(files) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, file := range files {
		t.Run(file, func(t *testing.T) {
			c, err := Load(Options{FS: examples, Paths: []string{file}}, byAddress)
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
