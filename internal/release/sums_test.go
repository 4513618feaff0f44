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

func FuzzFindChecksum(f *testing.F) {
	for _, seed := range []string{"", "abc  a.zip", digestText("") + "  a.zip\n", digestText("") + " *./a.zip\r\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		got, err := findChecksum(text, "a.zip")
		if got != "" && (err != nil || !isDigest(got) || !strings.Contains(strings.ToLower(string(text)), got)) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
