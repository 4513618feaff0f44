package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/etcdform/etcdform/resources"
)

const keptRecord = "../../test/testdata/record/format1"

// recallKept prunes the kept record with other files, and touches no host.
func recallKept(t *testing.T, text string) *Run {
	t.Helper()
	dir, err := filepath.Abs(keptRecord)
	if err != nil {
		t.Fatal(err)
	}
	c, err := Load(Options{FS: fstest.MapFS{"main.hcl": {Data: []byte(text)}}, Paths: []string{"main.hcl"}})
	if err != nil {
		t.Fatal(err)
	}
	r, err := c.Open(RunOptions{RecordDir: dir, Prune: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	if err := r.Recall(t.Context()); err != nil {
		t.Fatal(err)
	}
	return r
}

func refusals(r *Run) (texts []string) {
	for _, n := range r.nodes {
		if verdict, ok := n.Resource.(resources.Verdict); ok {
			for _, p := range verdict.Problems {
				texts = append(texts, p.Address+": "+p.Err.Error())
			}
		}
	}
	return texts
}

func TestKeptRecord(t *testing.T) {
	const blocks = 15
	text, err := os.ReadFile(filepath.Join(keptRecord, "main.hcl"))
	if err != nil {
		t.Fatal(err)
	}
	t.Run("it matches its files", func(t *testing.T) {
		r := recallKept(t, string(text))
		if len(r.recalled.Resources) != blocks || len(r.orphans.removed) > 0 || !r.clusters["etcd_cluster.main"].Known {
			t.Errorf("recalled %+v, with orphans %v", r.recalled, r.orphans.removed)
		}
	})
	t.Run("every type can be pruned", func(t *testing.T) {
		r := recallKept(t, `host "a" { address = "192.0.2.1" }`)
		planned := 0
		for _, n := range r.nodes {
			planned += len(n.Blocks)
		}
		if planned != blocks || refusals(r) != nil {
			t.Errorf("%d of %d blocks are planned; refused: %q", planned, blocks, refusals(r))
		}
	})
	t.Run("but not without its host", func(t *testing.T) {
		got := refusals(recallKept(t, ""))
		if !slices.ContainsFunc(got, func(s string) bool { return strings.HasPrefix(s, "etcd_cluster.main: it is on host.a") }) {
			t.Errorf("refused: %q", got)
		}
	})
}

func TestBackendErrorHidesPassword(t *testing.T) {
	text := `backend "etcd" { endpoints = ["https://ops:quince-77@127.0.0.1:1"] }`
	_, err := Load(Options{FS: fstest.MapFS{"main.hcl": {Data: []byte(text)}}, Paths: []string{"main.hcl"}})
	if err == nil || strings.Contains(err.Error(), "quince-77") {
		t.Errorf("got %v", err)
	}
}

func TestRefusedEndpointsAndPrefixes(t *testing.T) {
	for text, want := range map[string]string{
		`backend "etcd" { endpoints = ["http://127.0.0.1:99999"] }`:          "65535",
		`backend "etcd" { endpoints = ["http://127.0.0.1:1/v3"] }`:           "HOST:PORT",
		"backend \"etcd\" {\n endpoints = \"http://a:1\"\n prefix = \"\"\n}": "must not be empty",
		"etcd_key \"k\" {\n endpoints = \"a:99999\"\n value = 1\n}":          "65535",
	} {
		_, err := Load(Options{FS: fstest.MapFS{"main.hcl": {Data: []byte(text)}}, Paths: []string{"main.hcl"}})
		if err == nil || !strings.Contains(strings.Join(strings.Fields(err.Error()), " "), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
