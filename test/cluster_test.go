package test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func TestClusterExample(t *testing.T) {
	t.Parallel()
	text := example(t, "cluster")
	if lines := strings.Count(text, "\n"); lines >= 25 {
		t.Errorf("the example has %d lines, want under 25", lines)
	}
	for _, tc := range []struct{ name, user, version string }{
		{"as root from a mirror", "root", rig.V36},
		{"with sudo from the built-in etcd", "ops", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			lab := rig.NewLab(t, 3)
			ms := membersAcross(lab.Hosts)
			for i, name := range []string{"a", "b", "c"} {
				ms[i].name = name
				firewall(ms[i].host, "ip saddr "+rig.OperatorAddress+" tcp dport != 22 drop", "")
			}
			// This host's systemd can be asked only through a session.
			ms[0].host.Sh("echo AllowStreamLocalForwarding no >/etc/ssh/sshd_config.d/strict.conf; systemctl restart ssh")
			env := []string{fmt.Sprintf("ETCDFORM_VAR_addresses=[%q, %q, %q]", ms[0].ip, ms[1].ip, ms[2].ip)}
			if tc.version != "" {
				env = append(env, "ETCDFORM_VAR_etcd_version="+tc.version, "ETCDFORM_VAR_mirror="+lab.Mirror().URL)
			}
			newOperator := func() *operator {
				o := overSSH(t, lab, tc.user).configure(text)
				o.env = env
				return o
			}

			o := newOperator()
			o.leavesAlone(func() { o.plan().changed(mainCluster) })
			o.apply().changed(mainCluster)
			equal(t, "health", o.run("status", "--json").exits(0).health(),
				map[string]string{"a": "healthy", "b": "healthy", "c": "healthy"})
			equal(t, "members", len(ms.identity(t).MemberIDs), 3)
			ms.cannotBootstrapAgain(t)
			if tc.version != "" {
				equal(t, "downloads", lab.Mirror().Downloads(tc.version), 1)
				s := call(t, func(ctx context.Context) (*clientv3.StatusResponse, error) {
					return ms.secureClient(t).Status(ctx, ms[0].secureURL())
				})
				equal(t, "version", s.Version, tc.version)
			}

			sudos := func(m member) int {
				return strings.Count(m.host.Sh("journalctl --sync; journalctl --identifier=sudo"), "COMMAND=")
			}
			strict, plain := sudos(ms[0]), sudos(ms[1])
			o.converged()
			if tc.user != "root" {
				equal(t, "sessions with nothing to change", []int{sudos(ms[0]) - strict, sudos(ms[1]) - plain}, []int{2, 1})
			}
			// This one has no record and no cache.
			newOperator().converged()
		})
	}
}

func (ms members) cannotBootstrapAgain(t *testing.T) {
	t.Helper()
	state := regexp.MustCompile(`initial-cluster-state[= ]"?(\w+)`)
	for _, m := range ms {
		unit := m.host.Sh("systemctl cat " + m.unit())
		if found := state.FindStringSubmatch(unit); found == nil || found[1] != "existing" {
			t.Fatalf("the unit of %s does not say existing:\n%s", m.name, unit)
		}
	}
}

func TestClusterInUse(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 3)
	ms := membersAcross(lab.Hosts)
	app := lab.Hosts[0]
	base := hostBlocks(lab.Hosts) + ms.cluster() +
		block("etcd_certificate", "app", inCluster, on(app), set("directory", "/srv/app"), set("owner", "guest"))
	o := overSSH(t, lab, "ops").configure(base)
	o.apply().changed(mainCluster, "etcd_certificate.app")
	intact := ms.rememberCluster(t)

	step(t, "the official etcdctl needs a certificate", func(t *testing.T) {
		app.Install(filepath.Join(rig.Etcd(t, rig.V36), "etcdctl"), "/srv/bin/etcdctl")
		anonymous := "runuser -u guest -- /srv/bin/etcdctl --cacert /srv/app/ca.crt --endpoints " + ms[1].secureURL()
		etcdctl := anonymous + " --cert /srv/app/client.crt --key /srv/app/client.key"
		app.Sh(etcdctl + " put /app written")
		equal(t, "/app", app.Sh(etcdctl+" get /app --print-value-only"), "written")
		if out, err := app.Try(anonymous + " --command-timeout 2s get /app"); err == nil {
			t.Fatalf("a read with no certificate gave %q", out)
		}
		o.in(t).converged()
	})

	step(t, "a client certificate does not open the peer port", func(t *testing.T) {
		ask := func(config *tls.Config) error {
			client := http.Client{Timeout: patience, Transport: &http.Transport{DialContext: app.Dial, TLSClientConfig: config}}
			defer client.CloseIdleConnections()
			response, err := client.Get(fmt.Sprintf("https://%s:%d/members", ms[1].ip, ms[1].peerPort))
			if err != nil {
				return err
			}
			return response.Body.Close()
		}

		peerCA := ms[0].authority("peer-ca")
		must(t, ask(peerCA.presenting(t, pairOn(app, ms[0].file("pki/current/peer")))))
		if ask(peerCA.presenting(t, pairOn(app, "/srv/app/client"))) == nil {
			t.Fatal("the peer port took a client's certificate")
		}
	})

	step(t, "keys are private", func(t *testing.T) {
		equal(t, "client.key", app.Sh("stat -L -c '%a %U' /srv/app/client.key"), "600 guest")
		for _, m := range ms {
			equal(t, "keys that others can read", m.host.Sh("find /etc/etcdform -type f -name '*.key' -perm /007"), "")
			equal(t, "CA keys", m.host.Sh("stat -L -c '%a %U' "+m.file("{ca,peer-ca}.key")), "600 root\n600 root")
		}
		equal(t, "keys in the record", grepFiles(t, filepath.Join(o.dir, ".etcdform"), "PRIVATE KEY"), nil)
	})

	step(t, "ctl", func(t *testing.T) {
		o := o.in(t)
		o.ctl("put", "/ctl", "written").exits(0)
		equal(t, "/ctl", get(t, ms.secureClient(t), "/ctl"), "written")
		equal(t, "output", o.ctl("get", "/ctl", "--print-value-only").exits(0).stdout, "written\n")
		o.ctl("member", "list").exits(0).says(ms[0].name, ms[1].name, ms[2].name)
		if r := o.ctl("put"); r.code == 0 {
			r.fail("want etcdctl's failure")
		}
	})

	step(t, "two runs at once", func(t *testing.T) {
		// The watch keeps the first run going for as long as the test needs.
		first := o.in(t).configure(base,
			block("etcd_key", "/began", inCluster, set("value", "yes")),
			block("etcd_key", "/end", inCluster, set("action", "watch"), set("timeout", "3m"), `depends_on = [etcd_key["/began"]]`),
		).start("apply", "--json")
		c := ms.secureClient(t)
		rig.Eventually(t, patience, "the first run", func() error { return unless(get(t, c, "/began") == "yes", "no key yet") })

		machine, err := os.Hostname()
		must(t, err)
		holder := fmt.Sprintf(`\b%d\b|@%s`, first.cmd.Process.Pid, regexp.QuoteMeta(machine))
		for _, second := range []*operator{o.in(t).configure(base), overSSH(t, lab, "root").configure(base)} {
			second.refuses(holder)
			second.plan().exits(0)
			second.run("status").exits(0)
		}

		rig.Eventually(t, patience, "the first run to end", func() error {
			put(t, c, "/end", "now")
			select {
			case <-first.done:
				return nil
			default:
				return errors.New("it still runs")
			}
		})
		first.wait().exits(0)
		o.in(t).apply().exits(0)
	})

	step(t, "one host of three is silent", func(t *testing.T) {
		silent := ms.leader(t)
		rest := ms.without(silent.name)
		pids := ms.pids()
		silent.host.Silence()
		put(t, rest.secureClient(t), "/elected", "yes")

		o := o.in(t).configure(hostBlocks(lab.Hosts), ms.cluster(), block("etcd_key", "/silent", inCluster, set("value", "set")))
		// Each waits for the silent host, so they run together.
		status, plan := o.start("status", "--json"), o.start("plan", "--json")
		apply := o.start("apply", "--json")
		equal(t, "health", status.wait().exits(1).health(),
			map[string]string{silent.name: "unreachable", rest[0].name: "healthy", rest[1].name: "healthy"})
		planned := plan.wait().says(silent.host.Name + "|" + silent.ip)
		for _, r := range planned.document().Resources {
			if strings.HasPrefix(r.Address, "etcd_key") && r.Status != "changed" && r.Status != "unchanged" {
				planned.fail("want a plan for %s", r.Address)
			}
		}
		apply.wait().exits(1).has(`etcd_key["/silent"]`, "changed")
		equal(t, "/silent", get(t, rest.secureClient(t), "/silent"), "set")

		silent.host.Unsilence()
		intact(t)
		o.configure(base).apply().exits(0)
		equal(t, "processes", ms.pids(), pids)
	})

	step(t, "destroy, then apply brings the same cluster back", func(t *testing.T) {
		o := o.in(t)
		o.destroy().changed(mainCluster).advises(advice.Words("so apply brings the same cluster back"))
		for _, m := range ms {
			equal(t, "left on "+m.host.Name, m.host.Sh(installedScript), "")
			m.host.Sh("test -d " + m.dataDir() + "/member/wal -a -s " + m.file("ca.key"))
		}
		o.apply().changed(mainCluster)
		intact(t)
		o.converged()
	})

	step(t, "destroy --delete-data", func(t *testing.T) {
		o := o.in(t)
		before := ms.identity(t)
		o.destroy("--delete-data").changed(mainCluster)
		for _, m := range ms {
			equal(t, "left on "+m.host.Name, m.host.Sh(installedScript+"\nls -d "+m.dataDir()+" "+m.file("*.key")+" || true"), "")
		}
		o.apply().changed(mainCluster)
		ms.createdAnew(t, before)
	})
}

// installedScript lists units, binaries, links and running members.
const installedScript = `find /opt/etcdform /usr/local/bin /etc/systemd/system ! -type d -name 'etcd*' 2>/dev/null || true
` + processesScript

func (ms members) createdAnew(t *testing.T, before identity) {
	t.Helper()
	equal(t, "a new cluster ID", ms.identity(t).ClusterID != before.ClusterID, true)
	equal(t, "/kept", get(t, ms.secureClient(t), "/kept"), absent)
	ms.cannotBootstrapAgain(t)
}

// grepFiles returns the files under dir that hold text.
func grepFiles(t *testing.T, dir, text string) (paths []string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if strings.Contains(string(data), text) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func TestClusterKeepsItsIdentity(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 3)
	ms := membersAcross(lab.Hosts)
	config := hostBlocks(lab.Hosts) + ms.cluster()
	o := overSSH(t, lab, "root").configure(config)
	o.apply().changed(mainCluster)
	intact := ms.rememberCluster(t)
	before := ms.identity(t)

	step(t, "all hosts lose power", func(t *testing.T) {
		for _, h := range lab.Hosts {
			h.Crash()
		}
		for _, h := range lab.Hosts {
			h.Boot()
		}
		intact(t)
		o.in(t).converged()
	})

	step(t, "a wiped member does not start", func(t *testing.T) {
		wipe(ms[0])
		staysDown(t, ms[0])
		ms[0].host.Boot()
		staysDown(t, ms[0])
	})

	step(t, "two are wiped and the third is silent", func(t *testing.T) {
		wipe(ms[1])
		ms[2].host.Silence()
		defer ms[2].host.Unsilence()
		// Without a record, only the hosts can tell that there is a cluster.
		overSSH(t, lab, "root").configure(config).refuses("restore", ms[2].host.Name+"|"+ms[2].ip)
		staysDown(t, ms[1])
	})

	step(t, "all disks are new", func(t *testing.T) {
		for _, h := range lab.Hosts {
			h.Fresh()
		}
		o := o.in(t)
		o.refuses("--recreate-empty")
		o.apply("--recreate-empty", "main").changed(mainCluster)
		ms.createdAnew(t, before)
		o.converged()
	})
}

func TestLocalCluster(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 3)
	o := onThisMachine(t)
	o.configure(ms[:2].cluster()).plan().changed(mainCluster).says(`\beven\b`)

	o.configure(ms.cluster(), block("etcd_key", "/local", inCluster, set("value", "yes")))
	o.apply().changed(mainCluster, `etcd_key["/local"]`).hides(" even ")
	equal(t, "members running", len(processesUnder(o.root)), 3)
	o.run("status").exits(0)
	equal(t, "/local", o.ctl("get", "/local", "--print-value-only").exits(0).stdout, "yes\n")
	o.converged()
	o.destroy("--delete-data").changed(mainCluster)
	equal(t, "members running", len(processesUnder(o.root)), 0)
}
