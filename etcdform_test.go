package etcdform_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/etcdform/etcdform"
)

func TestRelativeDirectoriesAreRefused(t *testing.T) {
	for option, o := range map[string]etcdform.Options{"Root": {Root: "here"}, "CacheDir": {CacheDir: "here"}} {
		if _, err := etcdform.Load(o); err == nil || !strings.Contains(err.Error(), "Options."+option) {
			t.Errorf("a relative %s: %v", option, err)
		}
	}
}

func TestStatusGoesWithoutTheRecord(t *testing.T) {
	notADirectory := filepath.Join(t.TempDir(), "record")
	if err := os.WriteFile(notADirectory, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := etcdform.Load(etcdform.Options{
		FS:    fstest.MapFS{"main.hcl": {Data: []byte("etcd_cluster \"main\" {\n member \"a\" {}\n}\n")}},
		Paths: []string{"main.hcl"}, Root: t.TempDir(), RecordDir: notADirectory,
	})
	if err != nil {
		t.Fatal(err)
	}
	result, err := config.Status(t.Context(), etcdform.StatusOptions{})
	if err != nil || len(result.Clusters) != 1 || len(result.Warnings) != 1 || !strings.Contains(result.Warnings[0], notADirectory) {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestObserveOnlyAllowsNoChange(t *testing.T) {
	config, err := etcdform.Load(etcdform.Options{
		FS:    fstest.MapFS{"main.hcl": {Data: []byte("variable \"v\" {}\netcd_cluster \"main\" {\n version = var.v\n member \"a\" {}\n}\n")}},
		Paths: []string{"main.hcl"}, Root: t.TempDir(), RecordDir: t.TempDir(), ObserveOnly: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	_, plan := config.Plan(t.Context(), etcdform.ApplyOptions{})
	_, apply := config.Apply(t.Context(), etcdform.ApplyOptions{})
	_, destroy := config.Destroy(t.Context(), etcdform.DestroyOptions{})
	_, restore := config.Restore(t.Context(), &etcdform.Snapshot{}, etcdform.ClusterOptions{})
	_, defrag := config.Defrag(t.Context(), etcdform.ClusterOptions{})
	for i, err := range []error{plan, apply, destroy, restore, defrag, config.Validate(etcdform.ApplyOptions{})} {
		if err == nil || !strings.Contains(err.Error(), "Options.ObserveOnly") {
			t.Errorf("operation %d: %v", i, err)
		}
	}
}
