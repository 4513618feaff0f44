package run

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/test/advice"
)

const keptRecord = "../../test/testdata/record/format1"

func loadText(t *testing.T, text string) *config.Config {
	t.Helper()
	c, err := Load(config.Options{FS: fstest.MapFS{"main.hcl": {Data: []byte(text)}}, Paths: []string{"main.hcl"}})
	noError(t, err)
	return c
}

// pruneKept builds the nodes that prune the kept record with other files, and touches no host.
func pruneKept(t *testing.T, text string) (*run, []*engine.Node) {
	t.Helper()
	dir, err := filepath.Abs(keptRecord)
	noError(t, err)
	r, err := open(loadText(t, text), Options{RecordDir: dir, Prune: true}, Apply().Preview())
	noError(t, err)
	t.Cleanup(r.close)
	noError(t, r.readRecord(t.Context()))
	nodes, err := r.buildNodes()
	noError(t, err)
	return r, nodes
}

func refusals(r *run) (texts []string) {
	for _, v := range r.orphans.Verdicts {
		if v.Refusal != nil {
			texts = append(texts, v.Entry.Address+": "+v.Refusal.Error())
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
		r, _ := pruneKept(t, string(text))
		if len(r.recorded.Resources) != blocks || len(r.orphans.Removed) > 0 || !r.cluster("etcd_cluster.main").Recorded {
			t.Errorf("recalled %+v, with orphans %v", r.recorded, r.orphans.Removed)
		}
	})
	t.Run("every type can be pruned", func(t *testing.T) {
		r, nodes := pruneKept(t, `host "a" { address = "192.0.2.1" }`)
		planned := 0
		for _, n := range nodes {
			planned += len(n.Blocks)
		}
		if planned != blocks || refusals(r) != nil {
			t.Errorf("%d of %d blocks are planned; refused: %q", planned, blocks, refusals(r))
		}
	})
	t.Run("but not without its host", func(t *testing.T) {
		r, _ := pruneKept(t, "")
		got := refusals(r)
		if !slices.ContainsFunc(got, func(s string) bool { return strings.HasPrefix(s, "etcd_cluster.main: it is on host.a") }) {
			t.Errorf("refused: %q", got)
		}
	})
}

func TestAdviceOnTheRecordOfAnFS(t *testing.T) {
	const oneCluster = "etcd_cluster \"main\" {\n member \"a\" {}\n}\n"
	dir := t.TempDir()
	open := func(text string, o Options) error {
		backend, err := OpenBackend(loadText(t, text), o)
		if err != nil {
			return err
		}
		defer backend.Close()
		_, err = backend.Get(t.Context(), "default")
		return err
	}
	advice.Words("set Options.RecordDir, or add a backend block").In(t, fmt.Sprint(open(oneCluster, Options{})))
	noError(t, open(oneCluster, Options{RecordDir: dir}))
	noError(t, open(oneCluster+fmt.Sprintf(`backend "local" { path = %q }`, dir), Options{}))
}
