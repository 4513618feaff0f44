package test

import (
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func expired(template *x509.Certificate) *x509.Certificate {
	template.NotBefore, template.NotAfter = time.Now().AddDate(-1, 0, -1), time.Now().AddDate(0, 0, -1)
	return template
}

// A loneEtcd is a host on which each step starts a cluster of one.
type loneEtcd struct {
	*operator
	h *rig.Host
}

const loneFlags = " --data-dir=/srv/data "

// unit starts etcd.service, with these lines in [Service].
func (e loneEtcd) unit(lines string) {
	e.h.WriteFile("/etc/systemd/system/etcd.service", []byte("[Service]\n"+lines+"\n"), 0o644)
	e.h.Sh("systemctl daemon-reload; systemctl restart etcd")
	e.listens()
}

func (e loneEtcd) listens() {
	awaitScript(e.t, e.h, "etcd to serve", `journalctl -o cat _PID="$(pgrep -xn etcd)" | grep -q 'serving client' || { journalctl -n 5 -u etcd >&2; false; }`)
}

func (e loneEtcd) importing() *result {
	e.t.Helper()
	return e.typed("rm -f main.hcl; etcdform import --out main.hcl" + hostFlags(e.h))
}

// imports returns a file that plan accepts.
func (e loneEtcd) imports() string {
	e.t.Helper()
	e.importing().exits(0)
	e.plan().changed(mainCluster).clusterSteps("save a snapshot", "take over")
	return e.typed("cat main.hcl").stdout
}

func TestImportOfOneHost(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	h, o := lab.Hosts[0], overSSH(t, lab, "root")
	h.Install(rig.Etcd(t, rig.V35)+"/etcd", "/usr/bin/etcd")
	try := func(name string, check func(*testing.T, loneEtcd)) {
		t.Run(name, func(t *testing.T) {
			defer h.Sh(`systemctl stop 'etcd*' 'other*' 'cri-*'; systemctl reset-failed
				rm -rf /srv/data /srv/tls /etc/kubernetes /etc/systemd/system/{etcd,other}*
				systemctl daemon-reload`)
			check(t, loneEtcd{o.in(t), h})
		})
	}

	try("the command's own mistakes", func(t *testing.T, e loneEtcd) {
		e.typed("etcdform import" + hostFlags(h)).exits(1).says("--out FILE")
		e.typed("etcdform import --out absent/main.hcl" + hostFlags(h)).exits(1).says("cannot be written")
		e.importing().exits(1).advises(advice.Words("name the hosts of the cluster's members with --host"))
		e.unit("ExecStart=/usr/bin/etcd" + loneFlags)
		e.typed("etcdform import --out main.hcl").exits(1).advises(advice.Words("Name the cluster's hosts with --host, or run it with sudo"))
		e.imports()
		e.typed("echo mine >kept.txt; etcdform import --out kept.txt").exits(1).advises(advice.Words("give --out another name"))
		equal(t, "the file that was there", e.typed("cat kept.txt").stdout, "mine\n")

		var result struct {
			Clusters []struct {
				Members []struct{ Name, Owner string }
			}
		}
		e.typed("etcdform import --json --out other.txt").exits(0).decode(&result)
		equal(t, "clusters", fmt.Sprint(result.Clusters), "[{[{default etcd.service}]}]")

		local := onHost(t, h, "ops")
		h.Sh(fmt.Sprintf(`cd %s; sudo %s import --out main.hcl; sudo %[2]s plan | grep 'take over default'`, local.dir, local.binary))
		lacks(t, h.Sh("cat "+local.dir+"/main.hcl"), `\bhost "`, `\bon = `)
	})

	try("oddities of units and environment files", func(t *testing.T, e loneEtcd) {
		h.WriteFile("/srv/etcd.env", []byte("# comment\r\nETCD_NAME='my node'\r\n  ETCD_MAX_WALS = \"7\"  \r\nETCD_CORS=\"http://a:1,\\\nhttp://b:1\"\n"+
			"; comment\nETCD_ENABLE_PPROF=True\nETCD_TYPO=1\nHTTP_PROXY=http://user:"+rootPassword+"@127.0.0.1:9\nNO_PROXY=*\nARGS=-max-txn-ops 200\n"), 0o600)
		e.env = []string{"ETCDFORM_VAR_http_proxy=http://user:" + rootPassword + "@127.0.0.1:9"}
		e.unit(`WorkingDirectory=/srv
EnvironmentFile=/srv/etcd.env
EnvironmentFile=-/srv/absent.env
Environment="ETCD_MAX_SNAPSHOTS=3" ETCD_MAX_WALS=1
ExecStart=/bin/bash -c 'GOMAXPROCS=$(nproc) exec nice /usr/bin/etcd \
# --log-level=debug \
  -data-dir data $ARGS \
; --log-level=warn \
  --force-new-cluster -snapshot-count "777"'`)
		file := e.imports()
		has(t, file, `data_dir = "/srv/data"`, `max_wals = 7`, `max_snapshots = 3`, `max_txn_ops = 200`, `snapshot_count = 777`, `enable_pprof = true`,
			`cors = "http://a:1,http://b:1"`, `member "my-node"`, `is named "my node" now`, `ignores them: ETCD_TYPO`, `HTTP_PROXY = var.http_proxy`,
			`Not carried over: force-new-cluster`)
		lacks(t, file, `log_level`, `force_new_cluster`, `GOMAXPROCS`, rootPassword)

		// A stopped unit has only its files to go by.
		h.Sh("systemctl stop etcd")
		r := e.plan().changed(mainCluster)
		r.clusterSteps("take over my-node")
		lacks(t, r.text(), `settings: .*(wals|snapshot|txn|cors)`, `bash`)
		e.importing().exits(1).advises(advice.Words("start the members as before"))
		h.Sh("systemctl start etcd; sed -i s/200/300/ /srv/etcd.env")
		rig.Eventually(t, patience, "import", func() error { r := e.importing(); return unless(r.code == 0, "%s", r.stderr) })
	})

	try("files that have changed since the start", func(t *testing.T, e loneEtcd) {
		h.WriteFile("/srv/etcd.env", []byte("ETCD_MAX_WALS=7\n"), 0o600)
		e.unit("EnvironmentFile=/srv/etcd.env\nExecStart=/usr/bin/etcd" + loneFlags)
		h.WriteFile("/srv/etcd.env", []byte("ETCD_MAX_WALS=8\n"), 0o600)
		has(t, e.imports(), `max_wals = 7`, `changed since etcd started \(max_wals\)`)
	})

	try("a configuration file that has changed since the start", func(t *testing.T, e loneEtcd) {
		const started = "data-dir: /srv/data/db\nwal-dir: /srv/data/wal\n"
		h.WriteFile("/srv/etcd.yml", []byte(started), 0o600)
		e.unit("ExecStart=/usr/bin/etcd --config-file /srv/etcd.yml")
		lacks(t, e.imports(), `has changed`)
		// The times are compared in whole seconds.
		time.Sleep(3 * time.Second)
		for _, dir := range []string{"db", "wal"} {
			h.WriteFile("/srv/etcd.yml", []byte(strings.Replace(started, "/srv/data/"+dir, "/srv/new", 1)), 0o600)
			e.importing().exits(1).advises(advice.Words("set data-dir and wal-dir there as they were"))
		}
		h.WriteFile("/srv/etcd.yml", []byte(started+"max-wals: 7\n"), 0o600)
		has(t, e.imports(), `/srv/etcd.yml has changed since etcd started`)
		e.plan().says(`/srv/etcd.yml has changed since etcd started`)

		h.WriteFile("/srv/etcd.yml", []byte(strings.Replace(started, "/srv/data/db", "/srv/new", 1)), 0o600)
		e.refuses("names other directories")
	})

	try("the first of several client ports", func(t *testing.T, e loneEtcd) {
		const urls = "-client-urls=http://localhost:2379,http://localhost:4001"
		e.unit("ExecStart=/usr/bin/etcd" + loneFlags + "--listen" + urls + " --advertise" + urls)
		lacks(t, e.imports(), `client_port`)
	})

	try("a configuration file that is gone", func(_ *testing.T, e loneEtcd) {
		h.WriteFile("/srv/etcd.yml", []byte("data-dir: /srv/data\n"), 0o600)
		e.unit("ExecStart=/usr/bin/etcd --config-file /srv/etcd.yml")
		h.Sh("mv /srv/etcd.yml /srv/moved.yml")
		e.importing().exits(1).advises(advice.Words("restore the file that the member started with"))
		h.Sh("mv /srv/moved.yml /srv/etcd.yml")
		e.imports()
	})

	try("a process without a unit of its own", func(_ *testing.T, e loneEtcd) {
		h.Sh("systemd-run -u other sh -c 'etcd" + loneFlags +
			"& sleep 1000'; sed -i 's/etcd/true/' /run/systemd/transient/other.service; systemctl daemon-reload")
		e.listens()
		e.importing().exits(1).advises(advice.Words("run it from a systemd unit"))
		h.Sh("systemctl stop other")
		e.unit("ExecStart=/usr/bin/etcd" + loneFlags)
		e.imports()
	})

	try("a unit that is bound to etcd's", func(_ *testing.T, e loneEtcd) {
		e.unit("ExecStart=/usr/bin/etcd" + loneFlags)
		h.WriteFile("/etc/systemd/system/other.service", []byte("[Unit]\nBindsTo=etcd.service\n[Service]\nExecStart=/bin/sleep 1000\n"), 0o644)
		h.Sh("systemctl start other")
		e.importing().exits(1).advises(advice.Words("change that line to Wants="))
		h.Sh("sed -i s/BindsTo/Wants/ /etc/systemd/system/other.service; systemctl daemon-reload")
		e.imports()
	})

	try("certificates without the CA's key", func(t *testing.T, e loneEtcd) {
		ca := foreignCA(t, "Example CA", 10)
		server := leafFor("server")
		server.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
		h.WriteFile("/srv/tls/ca.crt", ca.cert, 0o644)
		renew := func(template *x509.Certificate) {
			ca.issue(t, template).writeTo(h, "/srv/tls/server.crt", "/srv/tls/server.key")
		}
		renew(server)
		e.unit("ExecStart=/usr/bin/etcd" + loneFlags + "--listen-client-urls=https://127.0.0.1:2379 --advertise-client-urls=https://127.0.0.1:2379 " +
			"--client-cert-auth --trusted-ca-file=/srv/tls/ca.crt --cert-file=/srv/tls/server.crt --key-file=/srv/tls/server.key")
		renew(expired(leafFor("server")))
		e.importing().exits(1).advises(advice.Words("its certificate has expired, and"))
		renew(server)
		e.importing().exits(1).advises(advice.Words("as client.crt and client.key"))
		ca.issue(t, leaf("ops")).writeTo(h, "/srv/tls/client.crt", "/srv/tls/client.key")
		has(t, e.imports(), `etcdctl_client_cert_file = "/srv/tls/client.crt"`)
	})

	try("auto-tls", func(_ *testing.T, e loneEtcd) {
		e.unit("ExecStart=/usr/bin/etcd" + loneFlags + "--auto-tls --listen-client-urls=https://127.0.0.1:2379 --advertise-client-urls=https://127.0.0.1:2379")
		e.importing().exits(1).says("makes its own certificates")
	})

	// Each is a real etcd, in a control group such as a container's, with the platform's paths.
	for platform, flag := range map[string]string{
		"a part of RKE2":      "--wal-dir=/var/lib/rancher/rke2/server/db/wal",
		"a part of Talos":     "--wal-dir=/system/secrets/etcd/wal",
		"a part of OpenShift": "--wal-dir=/etc/kubernetes/static-pod-certs/wal",
		"a stacked member":    "",
		"under Podman":        "--name=podman",
	} {
		try(platform, func(_ *testing.T, e loneEtcd) {
			if flag == "" {
				h.WriteFile(etcdManifest, []byte(`spec: {hostNetwork: true, volumes: [{name: data, hostPath: {path: /srv/data}}],
  containers: [{name: etcd, command: [etcd, --data-dir=/srv/data], volumeMounts: [{name: data, mountPath: /srv/data}]}]}`), 0o600)
				h.WriteFile("/etc/kubernetes/manifests/kube-apiserver.yaml", []byte("spec: {containers: [{name: kube-apiserver}]}"), 0o600)
			}
			h.Sh("systemd-run -u cri-containerd-" + strings.Repeat("0f", 32) + " /usr/bin/etcd" + loneFlags + flag)
			e.listens()
			e.importing().exits(1).says(platform)
			e.typed("test ! -e main.hcl").exits(0)
		})
	}

	try("k3s", func(_ *testing.T, e loneEtcd) {
		h.Sh("mkdir -p /var/lib/rancher/k3s/server/db/etcd; cp /bin/sleep /srv/k3s-server; systemd-run -u other --service-type=exec /srv/k3s-server 1000")
		e.importing().exits(1).says("a part of k3s")
	})
}
