package test

import (
	"os"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// An origin is a layout, and patterns for what import and plan make of it.
type origin struct {
	name    string
	build   func(*testing.T, *rig.Lab) layout
	options []rig.Option
	auth    bool
	// needsItsUser is true if no other could reach the member's files.
	needsItsUser bool

	file, notInFile, plan []string
	// after may be nil.
	after func(adoption)
}

// isAdopted fails a takeover first, and then makes it.
func (o origin) isAdopted(t *testing.T, lab *rig.Lab) adoption {
	t.Helper()
	a := toAdopt(t, lab, o.build)
	if o.auth {
		a = a.withAuth()
	}
	file := a.imports()
	has(t, file, append(o.file, `confirm = true`, `version = "`+a.version+`"`)...)
	lacks(t, file, append(o.notInFile, `initial_cluster`, `force_new_cluster`, `PRIVATE KEY`, rootPassword)...)
	a.typed("etcdform fmt --check").exits(0)
	a.apply().exits(1).says("needs_consent")
	if o.auth {
		a.plan("--var", "root_password=mistyped").exits(1).advises(advice.Words("correct the cluster's username and password"))
	}

	plan := a.plans()
	has(t, plan, o.plan...)
	lacks(t, plan, `compaction_\w+ from`)

	a.rollsBack(!o.needsItsUser)
	a.takesOver()
	if o.after != nil {
		o.after(a)
	}
	a.survivesAReboot()
	return a
}

var origins = []origin{
	{
		name: "kubespray", build: kubespray,
		file: []string{
			`run_user = "root"`, `data_dir = "/var/lib/etcd"`, `auto_compaction_retention = "?8`, `election_timeout = 2500`, `heartbeat_interval = 250`,
			`validity = "36500d"`, `"etcd.kube-system.svc"`, `member "etcd2" \{ on = host.\w+ \}`,
		},
		notInFile: []string{`proxy`, `cert_file`, `metrics`, `snapshot_count`, `_urls`},
		plan:      []string{`kubespray still manages these hosts`, `from the same CA, "etcd-ca"`, `it had Restart=always`},
		after: func(a adoption) {
			a.ms[0].startedWith(a.t, "cmdline", "--auto-compaction-retention=8")
			a.ms[0].host.Sh("test -f /etc/etcd.env -a -f /etc/systemd/system/etcd.service; systemctl restart etcd; ! systemctl is-active etcd")
		},
	},
	{
		name: "kubespray under Docker", build: kubesprayUnderDocker, options: []rig.Option{rig.WithDocker},
		file: []string{`service_manager = "docker"`, `repo = `}, notInFile: []string{`run_user`, `etcd_bin`},
		plan: []string{`in the container etcd-MEMBER`},
	},
	{
		name: "etcdadm", build: etcdadm,
		file:      []string{`Nice = 5`, `IOSchedulingPriority = 2`, `MemoryLow = "200M"`, `GOMAXPROCS = "7"`, `Not carried over from the old unit: Conflicts`},
		notInFile: []string{`strict_reconfig_check`, `LimitNOFILE`},
		plan:      []string{"`etcdadm reset` removes the member"},
		after: func(a adoption) {
			equal(a.t, "Nice", a.ms[0].property("Nice"), "5")
			a.ms[0].startedWith(a.t, "environ", "GOMAXPROCS=7")
		},
	},
	{
		name: "autobase", build: autobase, auth: true,
		file:      []string{`password = var.root_password`, `sensitive = true`, `client_cert_auth = false`, `cipher_suites`, `IOSchedulingPriority = 0`},
		notInFile: []string{`GOMAXPROCS`, `run_user`, `peer_client_cert_auth`},
		plan:      []string{`autobase still manages these hosts`, `copied to every member, from /etc/etcd/tls/ca.key`},
	},
	{
		name: "Debian's package", build: debianPackage, auth: true, needsItsUser: true,
		file: []string{`data_dir = "/var/lib/etcd/default"`, `max_txn_ops = 200`, `listen_address = "0.0.0.0"`, `enabled = false`},
		plan: []string{`purging the package can delete the data`},
		after: func(a adoption) {
			// An upgrade restarts the unit.
			a.ms[0].host.Sh("dpkg -i /root/etcd-server.deb")
			a.isTakenOver()
		},
	},
	{
		name: "the cookbook", build: cookbook,
		file:      []string{`data_dir = "/node1.etcd"`, `max_wals = 7`, `CPUWeight = 500`, `LimitNOFILE = 1048576`, `auto_compaction_retention = "?0`},
		notInFile: []string{`metrics`},
		plan:      []string{`Chef still manages these hosts`},
		after: func(a adoption) {
			a.ms[0].host.Sh("cd /etc/etcdform/node1/former/etc/systemd/system; test -f etcd-node1.service -a -f etcd-node1.service.d/site.conf")
		},
	},
	{
		name: "the cookbook under Docker", build: cookbookUnderDocker, options: []rig.Option{rig.WithDocker},
		file: []string{`service_manager = "docker"`}, notInFile: []string{`data_dir`},
		plan: []string{`the old container can no longer start etcd`},
		after: func(a adoption) {
			state := a.ms[0].host.Sh("docker inspect -f '{{.State.Status}} {{.HostConfig.RestartPolicy.Name}}' etcd-node1-before-etcdform")
			equal(a.t, "the old container", state, "exited no")
		},
	},
	{
		name: "by hand, with YAML and no key", build: handMade, needsItsUser: true,
		file: []string{
			`data_dir = "/srv/kv/data"`, `run_user = "kv"`, `peer_cert_file = "/srv/kv/tls/node.pem"`, `auto_compaction_mode = "revision"`,
			`ignores them: .*enable_v2`, `old unit: ExecStartPre`, `private key is not on these hosts, or is encrypted. So etcdform cannot renew them`,
		},
		notInFile: []string{`wal_dir`, `max_snapshots`, `log_level`, `config_file`},
		plan:      []string{`etcdform cannot renew those`, `not carried over: ExecStartPre`},
	},
}

func TestAdoptEachLayout(t *testing.T) {
	t.Parallel()
	for _, o := range sampleOf(t, 1, origins) {
		t.Run(o.name, func(t *testing.T) {
			if allSteps() {
				t.Parallel()
			}
			o.isAdopted(t, rig.NewLab(t, 3, o.options...))
		})
	}
}

func TestAdoptAStaticPod(t *testing.T) {
	if os.Getenv("ETCDFORM_TEST_KUBELET") != "1" {
		t.Skip("make test-kubelet runs this")
	}
	t.Parallel()
	a := origin{
		build: func(t *testing.T, lab *rig.Lab) layout {
			l := kubeadmExternal(t, lab)
			a := toAdopt(t, lab, func(*testing.T, *rig.Lab) layout { return l })
			h := lab.Hosts[1]
			h.Sh("systemctl stop kubelet")
			a.importing("--out main.hcl" + hostFlags(lab.Hosts...)).exits(1).advises(advice.Words("start kubelet.service"))
			// The kubelet takes a copy for a pod too.
			h.Sh("systemctl start kubelet; cp " + etcdManifest + " " + etcdManifest + ".bak")
			// A kubelet that has just started may restart the pod, and only a running pod has a program to copy.
			rig.Eventually(t, 2*patience, "a pod that stays", func() error {
				_, err := h.Try(`pid=$(pgrep -x etcd) && sleep 10 && test "$(pgrep -x etcd)" = "$pid"`)
				return err
			})
			return l
		},
		file:      []string{`run_user = "root"`, `listen_metrics_urls`, `auto_compaction_retention = "?0`, `old static pod: liveness probe`},
		notInFile: []string{`service_manager`},
		plan:      []string{`the old static pod can no longer start etcd`, "`kubeadm reset` can delete the data"},
	}.isAdopted(t, rig.NewLab(t, 3, rig.WithKubelet))

	h := a.ms[1].host
	equal(t, "manifests", h.Sh("ls -A /etc/kubernetes/manifests"), "")
	h.Sh("cp /etc/etcdform/infra2/former" + etcdManifest + " " + etcdManifest)
	a.apply("--yes").changed(mainCluster).says("disarm the static pod")
	// The kubelet may have started the pod meanwhile. It finds its ports taken, and the kubelet then removes it.
	awaitScript(t, h, "the end of the pod", `sleep 3; test -z "$(`+foreignProcesses+`)"`)
	a.isTakenOver()
}

func TestAdoptTwoClustersOnTheSameHosts(t *testing.T) {
	t.Parallel()
	first := toAdopt(t, rig.NewLab(t, 2), kubespray)
	events, hosts := first.of(first.withEvents()), hostFlags(first.lab.Hosts...)

	has(t, first.imports(), `etcd_cluster "main"`, `etcd_cluster "events"`, `client_port = 2383`, `data_dir = "/var/lib/etcd-events"`)
	first.plan().changed(mainCluster, "etcd_cluster.events")
	first.forget()

	first.importing("--out main.hcl --cluster absent" + hosts).exits(1).advises(advice.Words("To import one of the clusters alone")).
		says(`events: ID \w+, port 2383`)
	first.importing("--out main.hcl --cluster main" + hosts).exits(0)
	untouched := first.ms[0].host.Sh("systemctl show -p MainPID etcd-events")
	first.apply("--yes").changed(mainCluster)
	equal(t, "the other cluster's process", first.ms[0].host.Sh("systemctl show -p MainPID etcd-events"), untouched)

	// The files have the hosts by now.
	first.importing("--out events.hcl --name main").exits(1).advises(advice.Words("choose another with --name"))
	first.importing("--out events.hcl --name second").exits(0)
	lacks(t, first.file("events.hcl"), `host "`)
	first.apply("--yes").changed("etcd_cluster.second").has(mainCluster, "unchanged")
	first.isTakenOver()
	events.isTakenOver()
	first.importing("--out third.hcl").exits(1).says("etcdform already runs the etcd")
}

// Nothing renews etcdadm's certificates. The members go on over the connections that they have.
func TestAdoptExpiredCertificates(t *testing.T) {
	t.Parallel()
	a := toAdopt(t, rig.NewLab(t, 3), etcdadm)
	w := startWriter(t, a.connect(a.ms...))
	for _, m := range a.ms {
		for _, name := range []string{"server", "peer"} {
			a.ca.issueRSA(t, expired(leafFor(m.name, m))).writeTo(m.host, "/etc/etcd/pki/"+name+".crt", "/etc/etcd/pki/"+name+".key")
		}
	}
	old := a.ms[0].host.ReadFile("/etc/etcd/pki/peer.crt")
	a.imports()
	a.apply("--yes").changed(mainCluster).says("renew the expired /etc/etcd/pki/peer.crt in place")
	w.finish()
	a.isTakenOver()
	equal(t, "the copy", a.ms[0].host.ReadFile(a.ms[0].file("former-expired/etc/etcd/pki/peer.crt")), old)
}

// The steps are what an operator tries who has not heard of import.
func TestAHandWrittenClusterMeetsAnotherTools(t *testing.T) {
	t.Parallel()
	a := toAdopt(t, rig.NewLab(t, 3), kubespray)
	hosts := hostBlocks(a.lab.Hosts)
	var r *result
	for _, lines := range [][]string{
		nil,
		{set("data_dir", a.dataDir)},
		{set("data_dir", a.dataDir), set("run_user", "root"), tlsBlock("enabled = false")},
	} {
		a.configure(hosts, a.ms.cluster(lines...)).leavesAlone(func() {
			r = a.apply().exits(1).advises(advice.Words("remove this etcd_cluster block, keep the host blocks"))
		})
		lacks(t, r.text(), `stop that program`, `initial_cluster_token`)
	}

	a.importing("--out early.hcl").exits(0).advises(advice.Words("If that block was meant for this cluster, remove it"))
	a.configure(hosts).plan().changed(mainCluster)
	a.typed("rm early.hcl").exits(0)

	a.typeAsTold(r)
	a.configure(hosts, a.file("imported.hcl"))
	a.typed("rm imported.hcl").exits(0)
	imported := a.file("main.hcl")

	a.edit(`adopt += "\w+"`, `adopt = "1234"`).refuses(`adopt is .*1234.*belongs to cluster`)
	a.configure(strings.Replace(imported, a.dataDir, "/srv/etcd", 1)).leavesAlone(func() {
		a.apply("--yes").exits(1).advises(advice.Words("a takeover moves no data: set data_dir to that directory"))
	})
	a.configure(imported).leavesAlone(func() {
		a.run("member drain", "--name", "etcd1", "--yes").exits(1).advises(advice.Words("take it over with `etcdform apply` first"))
		a.typed("etcdform snapshot save --file s.db; etcdform snapshot restore --file s.db --yes").exits(1).says("still belongs to etcd.service")
		a.destroy("--delete-data").exits(1).says("still belongs to etcd.service")
	})
	a.restartsNobody(func() { a.apply("--no-disruption").exits(0).has(mainCluster, "waiting") })

	// The CA may also be named in the files.
	a.write("ca.pem", string(a.ca.cert))
	a.write("ca-key.pem", string(a.ca.key))
	a.edit(`tls \{`, "tls {\n"+`ca_cert_file = "ca.pem"`+"\n"+`ca_key_file = "ca-key.pem"`+"\n"+
		`peer_ca_cert_file = "ca.pem"`+"\n"+`peer_ca_key_file = "ca-key.pem"`)
	a.write("app.hcl", block("etcd_certificate", "app", inCluster, set("directory", "app")))
	a.apply("--yes").changed(mainCluster, "etcd_certificate.app")
	a.isTakenOver()
	a.client = readPair(t, a.dir+"/app/client")
	a.isTheSame()
	a.run("member drain", "--name", "etcd1", "--yes").exits(0)
}

// The data directory also has the clients' files, and keys of the v2 API are in use.
func TestAdoptTLSOnOneSide(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	h := lab.Hosts[0]
	const files = " -cert-file=/srv/etcd/m.crt -key-file=/srv/etcd/m.key -trusted-ca-file=/srv/etcd/ca.crt -client-cert-auth"
	for i, side := range []struct{ name, client, peer, flags, comment string }{
		{"clients", "https", "http", files, `The peers use plain HTTP`},
		{"peers", "http", "https", strings.ReplaceAll(files, " -", " -peer-"), `Clients use plain HTTP`},
	} {
		t.Run(side.name, func(t *testing.T) {
			if i > 0 {
				h.Fresh()
			}
			l, ca := layout{ms: membersNamed(lab.Hosts, "m%d"), unit: "etcd"}, foreignCA(t, "Example CA", 10)
			m := l.ms[0]
			if side.client == "https" {
				l.ca, l.client = ca, ca.issue(t, leaf("app"))
			}
			h.WriteFile("/srv/etcd/ca.crt", ca.cert, 0o644)
			ca.issue(t, leafFor(m.name, m)).writeTo(h, "/srv/etcd/m.crt", "/srv/etcd/m.key")
			for _, program := range []string{"etcd", "etcdctl", "etcdutl"} {
				h.Install(rig.Etcd(t, rig.V35)+"/"+program, "/usr/bin/"+program)
			}
			flags := strings.NewReplacer("{peer}", side.peer+"://{ip}:2380", "{cluster}", "{name}="+side.peer+"://{ip}:2380").Replace(cookbookClusterFlags)
			h.WriteFile("/etc/systemd/system/etcd.service",
				l.fill(m, "[Service]\nExecStart=/usr/bin/etcd -enable-v2 -data-dir=/srv/etcd "+flags+side.flags+installSection), 0o644)
			a := adoption{operator: overSSH(t, lab, "root"), lab: lab}.of(l.start())

			has(t, a.imports(), side.comment)
			a.write("backup.hcl", backupBlock(rarely))
			a.apply("--yes").changed(mainCluster, backupAddress).says(`serves at:\\n +` + side.client + "://")
			a.isTheSame()
			a.plan().unchanged()
			equal(t, "mode of the data directory", h.Sh("stat -c %a /srv/etcd"), "755")
			equal(t, "version of the backup", m.backupVersion(t, m.backUp(t)), rig.V35)
			a.typed("etcdform snapshot save --file s.db; etcdform snapshot restore --file s.db --yes").exits(0).says("no keys of the v2 API")
			equal(t, "the restored key", a.facts().Kept, "yes")
		})
	}
}
