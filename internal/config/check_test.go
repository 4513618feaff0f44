package config

import (
	"errors"
	"slices"
	"strings"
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
		_, err := Load(Options{FS: fstest.MapFS{"main.hcl": {Data: []byte(c.text + "\n")}}, Paths: []string{"main.hcl"}}, byAddress)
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

func TestBackendErrorHidesPassword(t *testing.T) {
	text := `backend "etcd" { endpoints = ["https://ops:quince-77@127.0.0.1:1"] }`
	_, err := Load(Options{FS: fstest.MapFS{"main.hcl": {Data: []byte(text)}}, Paths: []string{"main.hcl"}}, byAddress)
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
		_, err := Load(Options{FS: fstest.MapFS{"main.hcl": {Data: []byte(text)}}, Paths: []string{"main.hcl"}}, byAddress)
		if err == nil || !strings.Contains(strings.Join(strings.Fields(err.Error()), " "), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
