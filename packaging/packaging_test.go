package main

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

func TestPackageVersion(t *testing.T) {
	for version, want := range map[string]string{
		"v1.2.3":                             "1.2.3",
		"v1.2.3+dirty":                       "1.2.3+dirty",
		"v1.2.3-rc.1":                        "1.2.3~rc.1",
		"v0.0.0-20260102030405-0123456789ab": "0.0.0~~20260102030405.0123456789ab",
		"v1.2.4-0.20260102030405-0123456789ab+dirty": "1.2.4~~0.20260102030405.0123456789ab+dirty",
		"devel":     "0.0.0~devel",
		"1.2.3":     "",
		"v1.2":      "",
		"v1.2.3-/x": "",
	} {
		if got, err := packageVersion(version); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q and error %v, want %q", version, got, err, want)
		}
	}
}

func TestHiddenFilesAreNotShipped(t *testing.T) {
	t.Chdir(t.TempDir())
	err := os.CopyFS("examples", fstest.MapFS{"a/main.hcl": {}, "a/.env": {}, "a/.etcdform/default.json": {}})
	if err != nil {
		t.Fatal(err)
	}
	files := tree{}
	if err := files.addSource("examples"); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]string{"examples/a/main.hcl"}, slices.Sorted(maps.Keys(files))); diff != "" {
		t.Error(diff)
	}
}

func TestUnknownHelpSectionIsAnError(t *testing.T) {
	_, err := parseHelp("Does.\n\nUsage:\n  etcdform x\n\nAliases:\n  x, y\n")
	if err == nil || !strings.Contains(err.Error(), "Aliases:") {
		t.Errorf("got %v, want an error that names the section", err)
	}
}

func TestRoff(t *testing.T) {
	if got, want := roff(`.etcdform --root ~/a\b`), `\&.etcdform \-\-root \(ti/a\eb`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
