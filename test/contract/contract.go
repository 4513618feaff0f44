// Package contract lists what users may rely on, so that no release drops any of it.
package contract

import (
	"embed"
	"slices"
	"strings"
	"testing"
)

//go:embed *.txt
var lists embed.FS

// Listed returns the lines of NAME.txt.
func Listed(t *testing.T, name string) []string {
	t.Helper()
	text, err := lists.ReadFile(name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

// Check compares what the code offers with the list in NAME.txt.
func Check(t *testing.T, name string, offered []string) {
	t.Helper()
	listed := Listed(t, name)
	if gone := without(listed, offered); gone != "" {
		t.Errorf("users rely on these, so they must stay:\n%s", gone)
	}
	if added := without(offered, listed); added != "" {
		t.Errorf("these are new, and can never be taken back once released: add them to test/contract/%s.txt\n%s", name, added)
	}
}

func without(all, these []string) string {
	left := slices.DeleteFunc(slices.Sorted(slices.Values(all)), func(line string) bool { return slices.Contains(these, line) })
	return strings.Join(left, "\n")
}
