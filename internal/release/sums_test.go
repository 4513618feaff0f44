package release

import (
	"strings"
	"testing"
)

func TestFindChecksum(t *testing.T) {
	sum, other := digestText("a"), digestText("b")
	for text, want := range map[string]string{
		other + "  b.zip\n" + sum + "  a.zip\n":           sum,
		"\ufeff" + strings.ToUpper(sum) + " *./a.zip\r\n": sum,
		sum + "  aa.zip\n":                                "",
		"<html>":                                          "",
		"abc  a.zip":                                      "error",
		sum + "  a.zip\n" + other + "  a.zip":             "error",
	} {
		got, err := findChecksum([]byte(text), "a.zip")
		if err != nil {
			got = "error"
		}
		if got != want {
			t.Errorf("findChecksum(%q) = %q, want %q", text, got, want)
		}
	}
}
