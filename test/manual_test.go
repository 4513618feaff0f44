package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/manual"
	"github.com/etcdform/etcdform/test/rig"
)

// createsTheCluster follows the tutorial until the cluster serves.
func (r *reader) createsTheCluster() members {
	r.t.Helper()
	blocks := manual.Read(r.t, "docs/tutorial.md").Under("Create the cluster").Blocks
	r.followsBlock(blocks[0])
	r.usesTheMirror()
	r.follows(manual.Page{Blocks: blocks[1:]}).says("etcd3 .*healthy", "leader")
	ms := r.members(3)
	r.runsVersion(ms, rig.V36)
	return ms
}

// showsThePlanOfTheREADME compares the real plan with the one that the README shows.
func (r reader) showsThePlanOfTheREADME() {
	r.t.Helper()
	shown := manual.Read(r.t, "README.md").Under("An upgrade is one edit").Code("console")
	command, want, _ := strings.Cut(strings.TrimPrefix(shown, "$ "), "\n")
	// Which follower becomes the leader depends on the members' random IDs.
	got := strings.ReplaceAll(r.typed(command).exits(0).stdout, "to etcd3 on host.etcd3", "to etcd2 on host.etcd2")
	// A line of three dots stands for lines that are left out.
	rest := got
	for part := range strings.SplitSeq(want, "...\n") {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			r.t.Fatalf("the README has:\n%s\nThe plan is:\n%s", part, got)
		}
	}
	equal(r.t, "the end of the plan", rest, "")
}

func TestTutorial(t *testing.T) {
	t.Parallel()
	rig.Need(t, "age-keygen")
	tutorial, lab := manual.Read(t, "docs/tutorial.md"), rig.NewLab(t, 3)
	s3 := lab.StartS3(t)
	r := newReader(t, lab).with("https://s3.example.com", s3.URL)
	r.env = []string{"AWS_ACCESS_KEY_ID=" + s3.AccessKey, "AWS_SECRET_ACCESS_KEY=" + s3.SecretKey, "AWS_CA_BUNDLE=" + s3.CAFile}

	equal(t, "the hosts' names", r.follows(tutorial.Under("Check SSH")).stdout, "h1\nh2\nh3\n")
	ms := r.createsTheCluster()
	r.follows(tutorial.Under("Write keys")).says("/app/mode\nlive\n/app/visits\n1\n")
	r.follows(tutorial.Under("Back it up")).says("hash that was recorded")

	r.edit("upgrade", ms, func(t *testing.T, _ liveCluster) {
		r, blocks := r.during(t), tutorial.Under("Upgrade").Blocks
		r.followsBlock(blocks[0])
		r.lead(ms, ms[0])
		r.showsThePlanOfTheREADME()
		r.followsBlock(blocks[1]).says("Type yes")
		r.runsVersion(ms, rig.V37)
		equal(t, "/app/visits", r.value("/app/visits"), "1")
	})
	step(t, "the guide to CI", func(t *testing.T) { r.during(t).followsTheGuideToCI() })
	step(t, "the guide to monitoring", func(t *testing.T) {
		r, guide := r.during(t), manual.Guide(t, "monitoring")
		r.follows(guide.Under("Check a cluster now")).says("Cluster main", "raft")
		r.follows(guide.Under("Prometheus"))
		r.apply("--yes").changed(mainCluster)
		metrics, err := (&watcher{process: &process{t: t}, dial: lab.Dial}).fetch("http://" + ms[0].ip + ":2381/metrics")
		must(t, err)
		has(t, metrics, "etcd_server_has_leader 1")
	})
	step(t, "the guide to backups", func(t *testing.T) {
		r, guide := r.during(t), manual.Guide(t, "backups")
		r.follows(guide.Under("Push on a schedule"))
		r.follows(guide.Under("Check the backups"))
		r.follows(guide.Under("Snapshots on the hosts")).says("nightly")
		equal(t, "snapshots of the timer", ms[0].host.Sh("ls /var/backups/etcd/main/*.db | wc -l"), "1")
		r.watch("--interval", "2s").stores(r.revision())
	})
	step(t, "clean up", func(t *testing.T) {
		r := r.during(t)
		r.follows(tutorial.Under("Clean up"))
		for _, h := range lab.Hosts {
			equal(t, "members and data on "+h.Name, h.Sh(processesScript+"; ls -d /var/lib/etcd/*/member 2>/dev/null || true"), "")
		}
		r.verify("--latest", "--target", offsite).exits(0).says("hash that was recorded")
	})
	step(t, "adopt another cluster", func(t *testing.T) {
		for _, h := range lab.Hosts {
			h.Fresh()
		}
		a := toAdopt(t, lab, cookbook)
		newReader(t, lab).follows(tutorial.Under("Adopt another cluster")).says("take over node3")
		a.isTheSame()
		equal(t, "other tools' processes", lab.Hosts[0].Sh(foreignProcesses), "")
	})
}

// Each job has a fresh checkout and an empty home.
func (r reader) followsTheGuideToCI() {
	t, guide := r.t, manual.Guide(r.t, "ci")
	t.Helper()
	job := func(heading string, from *operator) (*operator, *result) {
		t.Helper()
		o := inLab(t, r.lab)
		o.env = append([]string{"SSH_KEY=" + textOf(t, r.lab.KeyFile), "KNOWN_HOSTS=" + textOf(t, r.lab.KnownHostsFile)}, r.env...)
		must(t, os.CopyFS(o.dir, os.DirFS(from.dir)))
		must(t, os.RemoveAll(filepath.Join(o.dir, ".etcdform")))
		return o, o.typedWithYes("exec </dev/null\n" + guide.Under("Log in").Code("sh") + guide.Under(heading).Code("sh"))
	}
	r.edits("-  value   = \"live\"\n+  value   = \"reviewed\"\n")
	planned, plan := job("Plan", r.operator)
	plan.exits(0).says("reviewed")
	_, applied := job("Apply", planned)
	applied.exits(0)
	equal(t, "/app/mode", r.value("/app/mode"), "reviewed")

	r.ctl("put", "/app/mode", "drifted").exits(0)
	r.edits(" etcd_cluster \"main\" {\n+  max_txn_ops = 200\n+\n")
	_, scheduled := job("On a schedule", r.operator)
	scheduled.exits(2).says("waiting")
	equal(t, "/app/mode", r.value("/app/mode"), "reviewed")
}

func TestGuideToChanges(t *testing.T) {
	t.Parallel()
	guide, r := manual.Guide(t, "changing"), newReader(t, rig.NewLab(t, 4))
	blocks := manual.Read(t, "docs/tutorial.md").Under("Create the cluster").Blocks
	r.followsBlock(blocks[0])
	r.usesTheMirror()
	r.edits("-  # version = \"3.7.4\"\n+  version = \"3.7.4\"\n")
	r.apply().changed(mainCluster)
	four := r.members(4)
	three := four[:3]

	change := func(heading string, check func(*testing.T, reader, *result)) {
		r.edit(heading, four, func(t *testing.T, _ liveCluster) {
			r := r.during(t)
			r.follows(guide.Under(heading))
			check(t, r, r.follows(guide.Under("Apply an edit")))
		})
	}
	change("Change a setting", func(t *testing.T, r reader, _ *result) {
		for _, m := range three {
			equal(t, "the quota of "+m.name, r.statusOf(m).DbSizeQuota, 4<<30)
		}
	})
	change("Downgrade", func(_ *testing.T, r reader, _ *result) { r.runsVersion(three, rig.V36) })
	change("Add a member", func(_ *testing.T, r reader, _ *result) { r.consistsOf(four) })
	change("Remove a member", func(_ *testing.T, r reader, _ *result) { r.consistsOf(three) })
	before := three.pids()
	change("Restart a member", func(t *testing.T, _ reader, applied *result) {
		applied.says("No changes")
		for name, pid := range three.pids() {
			equal(t, name+" has the same process", pid == before[name], false)
		}
	})
	change("Move the data", func(*testing.T, reader, *result) {
		for _, m := range three {
			m.host.Sh("test -s /srv/etcd/member/snap/db; test ! -e " + m.dataDir() + "/member")
		}
	})
}

func TestGuideToAdopting(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 3)
	a, guide, r := toAdopt(t, lab, cookbook), manual.Guide(t, "adopt"), newReader(t, lab)
	a.operator = r.operator
	r.follows(manual.Read(t, "README.md").Under("Or adopt one"))
	has(t, a.file("main.hcl"), "confirm = true")
	a.forget()

	r.follows(guide.Under("Import"))
	r.follows(guide.Under("Take over"))
	a.isTakenOver()

	changing := manual.Guide(t, "changing")
	edits, ms := changing.Under("Turn TLS on").Blocks, a.ms
	r.configure(strings.ReplaceAll(a.file("main.hcl"), `"http://`, `"https://`))
	r.followsBlock(edits[0])
	r.follows(changing.Under("Apply an edit"))
	equal(t, "the key over HTTP", get(t, a.connect(ms...), keptKey), "yes")
	r.followsBlock(edits[1])
	r.follows(changing.Under("Apply an edit"))
	equal(t, "the key over HTTPS", get(t, ms.secureClient(t), keptKey), "yes")
	r.run("status", "--json").exits(0).hides("http://")
}

// Other tests give the same files to a real kube-apiserver and patronictl.
func TestREADMEAndGuidesToClients(t *testing.T) {
	t.Parallel()
	const password = "medlar-41c"
	lab := rig.NewLab(t, 4)
	r, client := newReader(t, lab).with("10.0.0.15", lab.Hosts[3].Address), lab.Hosts[3]
	r.env = []string{"ETCDFORM_VAR_root_password=" + rootPassword, "ETCDFORM_VAR_patroni_password=" + password}
	r.follows(manual.Read(t, "README.md").Under("Create a cluster"))
	ms := r.members(3)
	r.consistsOf(ms)

	// This unit only notes that it was reloaded.
	client.WriteFile("/etc/systemd/system/patroni.service", []byte("[Service]\nExecStart=sleep infinity\nExecReload=touch /run/reloaded\n"), 0o644)
	client.Sh("useradd postgres; systemctl start patroni")
	patroni, kubernetes := manual.Guide(t, "patroni"), manual.Guide(t, "kubernetes")
	r.follows(patroni.Under("Turn auth on"))
	r.follows(patroni.Under("Connect Patroni")).hides(password)
	client.Sh("test -e /run/reloaded; runuser -u postgres -- test -r /etc/patroni/etcd/client.key")
	r.follows(kubernetes).says("--etcd-servers=" + ms[0].secureURL())

	connect := func(ca, name string, config clientv3.Config) *clientv3.Client {
		pair := keyPair{client.ReadFile(name + ".crt"), client.ReadFile(name + ".key")}
		config.Endpoints, config.TLS = []string{ms[0].secureURL()}, keyPair{cert: client.ReadFile(ca)}.presenting(t, pair)
		return rig.NewEtcdClient(t, client.Dial, config)
	}
	put(t, connect("/etc/patroni/etcd/ca.crt", "/etc/patroni/etcd/client", clientv3.Config{Username: "patroni", Password: password}), "/service/demo", "pg1")
	apiServer := connect("/etc/kubernetes/pki/etcd/ca.crt", "/etc/kubernetes/pki/apiserver-etcd-client", clientv3.Config{})
	equal(t, "/service/demo", get(t, apiServer, "/service/demo"), "pg1")
}

func TestGuideFromChef(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	guide, h := manual.Guide(t, "from-chef"), lab.Hosts[0]
	h.Install(rig.Etcdform(t), "/usr/local/bin/etcdform")
	r := reader{liveCluster{operator: onHost(t, h, "ops")}, []string{`version = "3.6.17"`, fromMirror(lab.Mirror(), rig.V36)}}
	r.follows(guide)
	ms := membersOn(h, 1)
	ms.serve(t, "/app/mode", "live")
	equal(t, "the unit", ms[0].property("ActiveState"), "active")
}
