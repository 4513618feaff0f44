package member

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/etcdform/etcdform/internal/host"
)

func TestTheDescriptionOfAMovedMemberOpensWhole(t *testing.T) {
	text, err := os.ReadFile("testdata/member-format2.json")
	if err != nil {
		t.Fatal(err)
	}
	layout := host.Layout{Root: t.TempDir()}
	file := descriptionPath(layout, "a")
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	d, err := readDescription(t.Context(), new(host.Local), layout, "a")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(text), string(d.file(layout).Content)); diff != "" {
		t.Error(diff)
	}
}
