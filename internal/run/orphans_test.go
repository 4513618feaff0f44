package run

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/etcdform/etcdform/internal/config"
)

// A checkout is a directory whose main.hcl keeps its record in backend.
type checkout struct{ dir, backend string }

func (c checkout) load(t *testing.T, text string) *config.Config {
	t.Helper()
	text += fmt.Sprintf("\nbackend \"local\" { path = %q }", c.backend)
	noError(t, os.WriteFile(filepath.Join(c.dir, "main.hcl"), []byte(text), 0o600))
	loaded, err := Load(config.Options{Paths: []string{c.dir}})
	noError(t, err)
	return loaded
}

func (c checkout) apply(t *testing.T, text string) {
	t.Helper()
	recordApply(t, c.load(t, text), "")
}

// prunes returns the addresses that --prune would remove.
func (c checkout) prunes(t *testing.T, text string) ([]string, error) {
	t.Helper()
	r, err := open(c.load(t, text), Options{Prune: true}, Apply().Preview())
	noError(t, err)
	defer r.close()
	err = r.readRecord(t.Context())
	return r.orphans.Removed, err
}

func keyAt(label, key, server string) string {
	return fmt.Sprintf("etcd_key %q {\n key = %q\n host = %q\n value = 1\n}\n", label, key, server)
}

func TestAnotherCheckout(t *testing.T) {
	cluster := func(addresses ...string) string {
		var hosts, members string
		for i, address := range addresses {
			hosts += fmt.Sprintf("host \"h%d\" { address = %q }\n", i, address)
			members += fmt.Sprintf("member \"m%d\" { on = host.h%[1]d }\n", i)
		}
		return hosts + "etcd_cluster \"main\" {\n" + members + "}\netcd_key \"k\" {\n cluster = etcd_cluster.main\n value = 1\n}\n"
	}
	const installation = "etcd_installation \"default\" {}\n"
	for name, c := range map[string]struct {
		applied, other string
		same           bool
	}{
		"the same key":            {keyAt("k", "/a", "192.0.2.1"), keyAt("k", "/a", "192.0.2.1"), true},
		"another key":             {keyAt("k", "/a", "192.0.2.1"), keyAt("k", "/b", "192.0.2.1"), false},
		"another server":          {keyAt("k", "/a", "192.0.2.1"), keyAt("k", "/a", "192.0.2.2"), false},
		"a cluster that grew":     {cluster("192.0.2.1"), cluster("192.0.2.1", "192.0.2.2"), true},
		"a cluster on other host": {cluster("192.0.2.1"), cluster("192.0.2.2"), false},
		"only an installation":    {installation, installation, false},
	} {
		t.Run(name, func(t *testing.T) {
			backend := t.TempDir()
			checkout{t.TempDir(), backend}.apply(t, c.applied+keyAt("gone", "/gone", "192.0.2.9"))
			removed, err := checkout{t.TempDir(), backend}.prunes(t, c.other)
			if c.same && (err != nil || !cmp.Equal(removed, []string{"etcd_key.gone"})) ||
				!c.same && (err == nil || !strings.Contains(err.Error(), "other files")) {
				t.Errorf("would prune %q, with the error %v", removed, err)
			}
		})
	}
}

func TestFormerKeys(t *testing.T) {
	c := checkout{t.TempDir(), t.TempDir()}
	at := func(label, key string) string { return keyAt(label, key, "192.0.2.1") }
	prefix := func(name string) string {
		return fmt.Sprintf("etcd_prefix \"p\" {\n prefix = %q\n values = { a = 1 }\n}\n", name)
	}
	const one, two, old = `etcd_key.k (formerly "/1")`, `etcd_key.k (formerly "/2")`, `etcd_prefix.p (formerly "/old/")`
	c.apply(t, at("k", "/1")+prefix("/old/"))
	for _, step := range []struct {
		text string
		want []string
	}{
		{at("k", "/2") + prefix("/old/"), []string{one}},
		{at("k", "/3") + prefix("/new/"), []string{one, two, old}},
		{at("k", "/1") + at("heir", "/3") + prefix("/new/"), []string{two, old}},
	} {
		for _, when := range []string{"before", "after"} {
			if got, err := c.prunes(t, step.text); err != nil || !cmp.Equal(got, step.want) {
				t.Errorf("%s applying\n%swould prune %q (%v), want %q", when, step.text, got, err, step.want)
			}
			c.apply(t, step.text)
		}
	}
}
