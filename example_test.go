package etcdform_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"testing/fstest"

	"github.com/etcdform/etcdform"
)

// This example downloads etcd, and so is compiled but not run as a test.
func Example() {
	files := fstest.MapFS{"main.hcl": {Data: []byte(`
etcd_service "demo" { version = "3.6.17" }
etcd_key "/greeting" { value = "hello" }
`)}}
	config, err := etcdform.Load(etcdform.Options{
		FS:        files,
		Paths:     []string{"main.hcl"},
		Root:      "/srv/demo",
		CacheDir:  "/srv/demo/cache",
		RecordDir: "/srv/demo/record",
	})
	if err != nil {
		log.Fatal(err)
	}
	result, err := config.Apply(context.Background(), etcdform.ApplyOptions{})
	for _, resource := range result.Resources {
		fmt.Println(resource.Address, resource.Status)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleConfig_Status() {
	dir, err := os.MkdirTemp("", "demo")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	files := fstest.MapFS{"main.hcl": {Data: []byte(`etcd_service "demo" { version = "3.6.17" }`)}}
	config, err := etcdform.Load(etcdform.Options{FS: files, Paths: []string{"main.hcl"}, Root: dir, RecordDir: dir})
	if err != nil {
		log.Fatal(err)
	}
	result, err := config.Status(context.Background(), etcdform.StatusOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, member := range result.Clusters[0].Members {
		fmt.Println(member.Name, "is", member.Health)
	}
	fmt.Println("healthy:", result.Healthy())
	// Output:
	// demo is absent
	// healthy: false
}

func ExampleConfig_Apply_failure() {
	dir, err := os.MkdirTemp("", "demo")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	files := fstest.MapFS{"main.hcl": {Data: []byte(`etcd_installation "demo" { source = "missing.tar.gz" }`)}}
	// The time and the cause differ from run to run.
	stable := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey || a.Key == "error" {
			return slog.Attr{}
		}
		return a
	}
	config, err := etcdform.Load(etcdform.Options{
		FS: files, Paths: []string{"main.hcl"}, Root: dir, RecordDir: dir,
		Logger: slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: stable})),
	})
	if err != nil {
		log.Fatal(err)
	}
	result, err := config.Apply(context.Background(), etcdform.ApplyOptions{})
	fmt.Println(errors.Is(err, etcdform.ErrFailed), result.Resources[0].Status)
	// Output:
	// level=ERROR msg="resource failed" operation=apply address=etcd_installation.demo host="this machine"
	// level=ERROR msg="operation ended" operation=apply changed=0 unchanged=0 waiting=0 failed=1 ignored=0 skipped=0
	// true failed
}

func ExampleConfigError() {
	files := fstest.MapFS{"main.hcl": {Data: []byte(`etcd_key "/greeting" {}`)}}
	_, err := etcdform.Load(etcdform.Options{FS: files, Paths: []string{"main.hcl"}})
	if invalid, ok := errors.AsType[*etcdform.ConfigError](err); ok {
		for _, p := range invalid.Problems {
			fmt.Printf("%s:%d: %s\n", p.File, p.Line, p.Summary)
		}
	}
	// Output: main.hcl:1: Missing value
}
