package test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/manual"
	"github.com/etcdform/etcdform/test/rig"
)

// A clientExample is the code of a client's guide, with auth on.
type clientExample struct{ hcl, script string }

// documentedClient moves the example to this machine: its files go under dir, and it has no host, owner or unit.
func documentedClient(t *testing.T, client, dir string) clientExample {
	t.Helper()
	guide := manual.Guide(t, strings.ToLower(client))
	hcl := manual.Guide(t, "patroni").Under("Turn auth on").Code("hcl") + guide.Under("Connect "+client).Code("hcl")
	hcl = regexp.MustCompile(`(?m)^  (on|owner|reload) +=.*\n|^host "\w+" \{[^}]*\}\n`).ReplaceAllString(hcl, "")
	return clientExample{strings.ReplaceAll(hcl, `"/etc/`, `"`+dir+"/etc/"), guide.Under("Configure " + client).Code("sh")}
}

func TestPatroniReadsACluster(t *testing.T) {
	t.Parallel()
	rig.Need(t, "patronictl")
	const password = "ETCDFORM_VAR_patroni_password=medlar: #41c"
	ms, o := freeMembers(t, 1), onThisMachine(t)
	o.env = []string{"ETCDFORM_VAR_root_password=" + rootPassword, password}
	patroni := documentedClient(t, "Patroni", o.dir)
	// What a running Patroni would have written.
	state := block("etcd_prefix", "/service/demo/", inCluster, `values = {
		initialize = "7001"
		leader = "pg1"
		"members/pg1" = jsonencode({ conn_url = "postgres://127.0.0.1:5432/postgres", state = "running", role = "master", timeline = 4 })
	}`)
	o.configure(ms.cluster(quickElections), patroni.hcl, state).apply().changed("etcd_certificate.patroni", "etcd_auth.main").hides("medlar")

	// The output needs only the password that it holds.
	o.typed(patroni.script, password).exits(0).says(`Cluster: demo`, `pg1 .* Leader .* running .* 4`)

	settings, err := os.ReadFile(filepath.Join(o.dir, "patroni.yml"))
	must(t, err)
	o.write("anonymous.yml", regexp.MustCompile(`(?m)^ *"?(username|password)"?:.*\n`).ReplaceAllString(string(settings), ""))
	o.typed("patronictl -c anonymous.yml list").exits(1).says("user name is empty|Username or password not set").hides("pg1")
}
