package test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/storage"
	"github.com/etcdform/etcdform/test/rig"
)

func TestOperationsOfTheGoAPI(t *testing.T) {
	t.Parallel()
	mirror, ms, o := set("mirror", rig.NewMirror(t).URL), freeMembers(t, 1), onThisMachine(t)
	cluster := func(attributes ...string) string {
		return ms.cluster(append(attributes, set("version", rig.V36), mirror)...)
	}
	cache, record := t.TempDir(), t.TempDir()
	var begun []string
	load := func(t *testing.T, record string) *etcdform.Config {
		config, err := etcdform.Load(etcdform.Options{
			Paths: []string{o.dir}, Root: o.root, CacheDir: cache, RecordDir: record, Storage: storage.New(),
			Builtin: &etcdform.Builtin{Path: rig.Etcdform(t), Version: rig.V37},
			Progress: func(e etcdform.Event) {
				if e.Kind == etcdform.StepBegan && e.ChangeID != "" {
					begun = append(begun, e.ChangeKind+" "+e.ChangeID)
				}
			},
		})
		must(t, err)
		return config
	}
	changes := func(t *testing.T) func(*etcdform.Result, error) []string {
		return func(result *etcdform.Result, err error) (ids []string) {
			t.Helper()
			must(t, err)
			for _, c := range result.Resources[0].Changes {
				ids = append(ids, c.Kind+" "+c.ID)
			}
			return ids
		}
	}
	ctl := func(t *testing.T, args ...string) string {
		var out strings.Builder
		code, err := load(t, record).Ctl(t.Context(), etcdform.Etcdctl{Args: args, Stdout: &out}, etcdform.ClusterOptions{})
		must(t, err)
		equal(t, "exit code", code, 0)
		return strings.TrimSpace(out.String())
	}

	step(t, "a change has one id in the plan, the apply and the events", func(t *testing.T) {
		for _, edit := range []struct{ text, kind string }{{cluster(), "bootstrap"}, {cluster("max_txn_ops = 200"), "restart"}} {
			o.in(t).configure(edit.text)
			config := load(t, record)
			planned := changes(t)(config.Plan(t.Context(), etcdform.ApplyOptions{}))
			begun = nil
			// A new member's certificates are issued during the installation, so the order may differ.
			sorted := func(ids []string) []string { return slices.Sorted(slices.Values(ids)) }
			equal(t, "applied changes", sorted(changes(t)(config.Apply(t.Context(), etcdform.ApplyOptions{}))), sorted(planned))
			equal(t, "events", slices.Compact(sorted(begun)), sorted(planned))
			equal(t, "last kind", strings.Fields(planned[len(planned)-1])[0], edit.kind)
			equal(t, "distinct ids", len(slices.Compact(slices.Sorted(slices.Values(planned)))), len(planned))
		}
	})
	step(t, "save, defrag and restore do not record the block as applied", func(t *testing.T) {
		other, file, all := t.TempDir(), filepath.Join(t.TempDir(), "etcd.db"), etcdform.ClusterOptions{}
		config := load(t, other)
		ctl(t, "put", "/k", "saved")
		changes(t)(config.SaveSnapshot(t.Context(), file, all))
		changes(t)(config.Defrag(t.Context(), all))
		files, err := filepath.Glob(filepath.Join(other, "*.json"))
		must(t, err)
		equal(t, "records", files, nil)

		ctl(t, "put", "/k", "later")
		snapshot, err := config.OpenSnapshot(file)
		must(t, err)
		planned := changes(t)(config.PlanRestore(t.Context(), snapshot, all))
		equal(t, "restored changes", changes(t)(config.Restore(t.Context(), snapshot, all)), planned)
		equal(t, "/k", ctl(t, "get", "/k", "--print-value-only"), "saved")

		files, err = filepath.Glob(filepath.Join(other, "*.json"))
		must(t, err)
		equal(t, "records", len(files), 1)
		text := readFile(t, files[0])
		equal(t, "the record knows that the cluster exists", strings.Contains(string(text), `"clusters"`), true)
		equal(t, "the record has blocks", strings.Contains(string(text), `"resources"`), false)
	})
}
