package etcdform_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/etcdform/etcdform"
)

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
