package config

import (
	"errors"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/hashicorp/hcl/v2"
)

func TestMistakesBetweenBlocks(t *testing.T) {
	const (
		secure = "etcd_cluster \"main\" {\n member \"a\" {}\n}\n"
		key    = `etcd_key "/a" { value = "1" }`
	)
	missing := []string{"Missing cluster"}
	for name, c := range map[string]struct {
		text string
		want []string
	}{
		"key":            {secure + key, missing},
		"prefix":         {secure + `etcd_prefix "/a/" { values = {} }`, missing},
		"role":           {secure + `etcd_role "r" {}`, missing},
		"user":           {secure + `etcd_user "u" {}`, missing},
		"auth":           {secure + `etcd_auth "a" { root_password = "medlar" }`, missing},
		"led by another": {secure + "etcd_role \"r\" { cluster = etcd_cluster.main }\netcd_user \"u\" {}", nil},
		"another port":   {"etcd_cluster \"main\" {\n member \"a\" { client_port = 12379 }\n}\n" + key, nil},
		"another host":   {"host \"h\" { address = \"192.0.2.1\" }\netcd_cluster \"main\" {\n member \"a\" { on = host.h }\n}\n" + key, nil},
		"no TLS":         {"etcd_cluster \"main\" {\n member \"a\" {}\n tls { enabled = false }\n}\n" + key, nil},
		"the same ports": {"etcd_cluster \"main\" {\n member \"a\" {}\n member \"b\" {}\n}", []string{"Two members share a port"}},
	} {
		_, err := Load(Options{FS: fstest.MapFS{"main.hcl": {Data: []byte(c.text + "\n")}}, Paths: []string{"main.hcl"}})
		var got []string
		if invalid, ok := errors.AsType[*Error](err); ok {
			for _, d := range invalid.Diagnostics {
				if d.Severity == hcl.DiagError {
					got = append(got, d.Summary)
				}
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q: %v", name, got, c.want, err)
		}
	}
}
