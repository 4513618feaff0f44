package test

import (
	"fmt"
	"strings"

	"github.com/etcdform/etcdform/test/rig"
)

// createForeign has another tool create the cluster that the files describe, so that the first round takes it over. The
// units have the names that the faults know.
func (w *walk) createForeign() {
	l := layout{version: w.files.version}
	for _, m := range w.files.members {
		l.ms = append(l.ms, m.member)
	}
	secure := ""
	if w.files.tls {
		l.ca = foreignCA(w.t, "walk", 10)
		l.client = l.ca.issue(w.t, leaf("root"))
		w.foreignCA, w.foreignClient = l.ca, l.client
		secure = " -client-cert-auth -cert-file=/srv/tls/m.crt -key-file=/srv/tls/m.key -trusted-ca-file=/srv/tls/ca.crt"
		secure += strings.ReplaceAll(secure, " -", " -peer-")
	}
	for _, m := range w.files.members {
		if w.files.tls {
			l.ca.writeTo(m.host, "/srv/tls/ca.crt", "/srv/tls/ca.key")
			l.ca.issue(w.t, leafFor(m.name, m.member)).writeTo(m.host, "/srv/tls/m.crt", "/srv/tls/m.key")
		}
		m.host.Install(rig.Etcd(w.t, l.version)+"/etcd", "/usr/bin/etcd")
		m.host.WriteFile("/etc/systemd/system/"+m.unit(), l.fill(m.member, "[Service]\nRestart=always\nRestartSec=5\nExecStart=/usr/bin/etcd "+
			cookbookClusterFlags+" -bcrypt-cost=4 --data-dir="+m.dataPath+secure+"\n"+installSection), 0o644)
		m.host.Sh("mkdir -m 755 /var/lib/etcd; systemctl daemon-reload; systemctl enable --now " + m.unit())
	}
	a := adoption{operator: w.operator, lab: w.lab}
	if a = a.of(l); w.files.auth {
		enableAuth(w.t, a.connect(l.ms...))
	}
	w.files.adopt, w.foreign = fmt.Sprintf("%x", a.before.ClusterID), true
	w.note("cluster of another tool", "")
}
