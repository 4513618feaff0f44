package etcdform_test

import (
	"context"
	"errors"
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

func TestMessagesAreSpelledForTheirReader(t *testing.T) {
	for commandLine, want := range map[bool]string{false: "ApplyOptions.Prune cannot go with Targets", true: "--prune cannot go with --target"} {
		config, err := etcdform.Load(etcdform.Options{
			FS: fstest.MapFS{"main.hcl": {Data: []byte(`etcd_service "a" {}`)}}, Paths: []string{"main.hcl"}, CommandLine: commandLine,
		})
		if err != nil {
			t.Fatal(err)
		}
		result, err := config.Plan(t.Context(), etcdform.ApplyOptions{Prune: true, Targets: []string{"etcd_service.a"}})
		if err == nil || !strings.Contains(err.Error(), want) || result.Error != err.Error() {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestErrorsHaveCodes(t *testing.T) {
	load := func(text string) (*etcdform.Config, error) {
		return etcdform.Load(etcdform.Options{
			FS: fstest.MapFS{"main.hcl": {Data: []byte(text)}}, Paths: []string{"main.hcl"}, Root: t.TempDir(), RecordDir: t.TempDir(),
		})
	}
	if _, err := load("etcd_servise {}"); etcdform.ErrorCode(err) != "invalid_config" {
		t.Errorf("%v has the code %q", err, etcdform.ErrorCode(err))
	}
	config, err := load(`etcd_service "a" { etcd_bin = "/no/such/etcd" }`)
	if err != nil || etcdform.ErrorCode(err) != "" {
		t.Fatal(err)
	}
	result, err := config.Plan(t.Context(), etcdform.ApplyOptions{})
	if etcdform.ErrorCode(err) != "refused" || result.Resources[0].Code != "refused" || !errors.Is(err, etcdform.ErrFailed) {
		t.Errorf("%v has the code %q, in %+v", err, etcdform.ErrorCode(err), result)
	}
	for _, wrong := range []etcdform.ApplyOptions{
		{Targets: []string{"etcd_service.b"}}, {Targets: []string{"etcd_service.a"}, Prune: true}, {RecreateEmpty: []string{"b"}},
	} {
		if result, err = config.Plan(t.Context(), wrong); result.Code != "refused" {
			t.Errorf("%v has the code %q", err, result.Code)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if result, err = config.Plan(ctx, etcdform.ApplyOptions{}); result.Code != "interrupted" || !errors.Is(err, context.Canceled) {
		t.Errorf("%v has the code %q", err, result.Code)
	}
}
