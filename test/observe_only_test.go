package test

import (
	"path/filepath"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
)

func TestObservingNeedsOnlyWhatFindsTheMembers(t *testing.T) {
	t.Parallel()
	const password = "medlar-4711"
	for name, tls := range map[string]string{"generated TLS": "enabled = true", "no TLS": "enabled = false"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ms, o := freeMembers(t, 1), onThisMachine(t)
			blocks := func(more ...string) []string {
				return append(more,
					block("variable", "quota"), block("variable", "mode"), block("variable", "password"),
					ms.cluster("quota_backend_bytes = var.quota", tlsBlock(tls)),
					block("etcd_key", "/mode", inCluster, "value = var.mode"),
					block("etcd_auth", "on", inCluster, "root_password = var.password"))
			}
			o.configure(blocks()...).apply("--var", "quota=100000000", "--var", "mode=quiet", "--var", "password="+password).exits(0)
			o.configure(blocks(block("etcd_key", "/file", inCluster, set("value_file", "gone.txt")))...)
			o.plan().exits(1).says("var.mode has no default")

			var login []string
			file := filepath.Join(t.TempDir(), "saved.db")
			if name == "no TLS" {
				o.run("status").exits(1).says("Going on without root_password", "user name is empty")
				o.ctl("get", "/mode").exits(1).advises(advice.Words("If etcd refuses the login, give the variable a value"))
				login = []string{"--var", "password=" + password}
			}
			o.run("status", login...).exits(0).hides(password)
			o.run("ctl", append(login, "--", "get", "/mode")...).exits(0).says("quiet")
			o.run("snapshot save", append(login, "--file", file)...).exits(0).hides(password)
		})
	}
}
