package flags

import (
	"fmt"
	"strings"
	"testing"

	"github.com/coreos/go-semver/semver"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// decodeAll reads attributes that are separated by line breaks or "; ". Each
// range has the attribute's name for a file name, to show where a diagnostic points.
func decodeAll(t testing.TB, source string) (Settings, hcl.Diagnostics) {
	t.Helper()
	file, diags := hclsyntax.ParseConfig([]byte(strings.ReplaceAll(source, "; ", "\n")), "test.hcl", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	var s Settings
	for name, attribute := range file.Body.(*hclsyntax.Body).Attributes {
		v, more := attribute.Expr.Value(nil)
		if more.HasErrors() {
			t.Fatal(more)
		}
		s, more = s.Decode(name, v, hcl.Range{Filename: name})
		diags = append(diags, more...)
	}
	return s, diags
}

func settings(t testing.TB, source string) Settings {
	t.Helper()
	s, diags := decodeAll(t, source)
	if len(diags) > 0 {
		t.Fatal(diags)
	}
	return s
}

func version(text string) semver.Version { return *semver.New(text) }

// describe writes a line for each diagnostic: "error at NAME: summary: detail".
func describe(diags hcl.Diagnostics) string {
	var lines []string
	for _, d := range diags {
		severity, at := "error", "the block"
		if d.Severity == hcl.DiagWarning {
			severity = "warning"
		}
		if d.Subject != nil {
			at = d.Subject.Filename
		}
		lines = append(lines, fmt.Sprintf("%s at %s: %s: %s", severity, at, d.Summary, d.Detail))
	}
	return strings.Join(lines, "\n")
}

// expectOne wants no diagnostic if want is empty, and else just one, which
// starts with the text before "…" and has the text after it.
func expectOne(t *testing.T, diags hcl.Diagnostics, want string) {
	t.Helper()
	got := describe(diags)
	start, within, _ := strings.Cut(want, "…")
	if len(diags) != min(len(want), 1) || !strings.HasPrefix(got, start) || !strings.Contains(got, within) {
		t.Errorf("got diagnostics %q, want %q", got, want)
	}
}
