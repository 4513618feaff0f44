package test

import (
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

const (
	isError   = etcdform.SeverityError
	isWarning = etcdform.SeverityWarning
)

func (ms members) names() (names []string) {
	for _, m := range ms {
		names = append(names, m.name)
	}
	return names
}

// fill writes values of 100 kB until the first member's database has a size.
func (c liveCluster) fill(ms members, prefix string, size int64) {
	c.t.Helper()
	client := c.connect(ms...)
	for i := 0; c.statusOf(ms[0]).DbSize < size; i++ {
		put(c.t, client, fmt.Sprint(prefix, i), strings.Repeat("x", 100_000))
		// etcd counts a write once it has committed its database.
		time.Sleep(20 * time.Millisecond)
	}
}

// fragment leaves a database of a size mostly free.
func (c liveCluster) fragment(ms members, size int64) {
	c.t.Helper()
	c.fill(ms, "/ballast/", size)
	c.free(ms, "/ballast/")
}

func (c liveCluster) free(ms members, prefix string) {
	c.t.Helper()
	c.ctl("del", prefix, "--prefix").exits(0)
	c.ctl("compact", "--physical", fmt.Sprint(c.revision())).exits(0)
	// The pages count as free after two more commits.
	rig.Eventually(c.t, patience, "the space to be free", func() error {
		put(c.t, c.connect(ms...), "/commit", "again")
		return unless(!slices.ContainsFunc(ms, func(m member) bool { return c.statusOf(m).DbSizeInUse > 1<<20 }), "it is in use")
	})
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	c, ms := bareHosts(t, 3)
	const quota = "quota_backend_bytes = 8000000"
	c = c.bootstrap(ms, quota).keeping()
	c.withStore(set("interval", "1h"))
	c.lead(ms, ms[0])

	step(t, "a store without a backup, and then a healthy cluster", func(t *testing.T) {
		c := c.during(t)
		c.doctor().names("backup_missing", isError, offsite).follow()
		revision := c.revision()
		c.leavesAlone(func() { c.run("doctor").exits(0).says("^Cluster main: no findings\n$") })
		equal(t, "revision", c.revision(), revision)
	})
	step(t, "a slow disk, on an idle cluster", func(t *testing.T) {
		c := c.during(t)
		undo := ms[2].host.SlowSyncs(ms[2].pid(), 900*time.Millisecond)
		f := c.doctor("--duration", "5s").names("slow_disk_sync", isError, ms[2].name).advises(advice.Words("Stop what else uses that disk"))
		must(t, unless(strings.Contains(f.Evidence, "is over 512ms"), "evidence: %s", f.Evidence))
		undo()
		c.consistsOf(ms)
		f.follow().says("no findings")
	})
	step(t, "a member with different data", func(t *testing.T) {
		c := c.during(t)
		c.diverge(ms[1])
		c.lead(ms, ms[1])
		c.run("status").exits(0)
		c.run("doctor", "--duration", "1s").exits(1).
			says("member etcd1 has different data", `etcd0 has the hash \d+`, "\n +etcdform member replace --name etcd1\n")
		c.doctor().names("data_differs", isError, ms[1].name).follow()
		c.doctor().isQuiet()
		for _, m := range ms {
			equal(t, keptKey+" on "+m.name, get(t, c.connect(m), keptKey), "yes")
		}
	})
	step(t, "a database near its quota", func(t *testing.T) {
		c := c.during(t)
		c.fill(ms, "/live/", 6_600_000)
		f := c.doctor().about("near_quota", ms[0].name).advises(advice.Words("A defragmentation would free too little"))
		raised := regexp.MustCompile(`quota_backend_bytes = \d+`).FindString(f.Advice)
		c.declare(ms, raised)
		f.follow()
		c.doctor().isQuiet()
		c.fill(ms, "/live/more", 14_500_000)
		c.free(ms, "/live/")
		f = c.doctor().about("near_quota", ms[0].name)
		equal(t, "severity and command", []string{string(f.Severity), f.Command}, []string{"error", "etcdform defrag"})
		f.follow()
		c.doctor().isQuiet()
		c.declare(ms).apply().changed(mainCluster)
	})
	step(t, "certificates that expire", func(t *testing.T) {
		c := c.during(t)
		client := func(lines ...string) {
			c.write("app.hcl", block("etcd_certificate", "app", append(lines, inCluster, set("directory", "app"))...))
		}
		client(set("validity", "48h"))
		c.doctor().names("certificate_missing", isWarning, "etcd_certificate.app").follow()
		c.declare(ms, tlsBlock(set("validity", "48h"))).apply().changed(mainCluster)
		all := append(ms.names(), "etcd_certificate.app")
		c.doctor().names("certificate_expiring", isWarning, all...).advises(advice.Words("Raise validity in the files"))
		c.declare(ms)
		client()
		c.doctor().names("certificate_expiring", isError, all...).follow()
		c.doctor().isQuiet()
	})
	step(t, "a stale backup", func(t *testing.T) {
		c := c.during(t)
		c.write("store.hcl", strings.Replace(c.typed("cat store.hcl").stdout, `"1h"`, `"8s"`, 1))
		var f finding
		rig.Eventually(t, patience, "the backup to be stale", func() error {
			if found := c.doctor(); found.has("backup_stale") {
				f = found.names("backup_stale", isError, offsite)
			}
			return unless(f.Code != "", "it is not")
		})
		f.follow()
		c.doctor().lacks("backup_stale")
		c.typed("rm store.hcl").exits(0)
	})
	step(t, "a wrong clock", func(t *testing.T) {
		c := c.during(t)
		// Hosts share this machine's clock, so it is their date command that is set wrong.
		ms[1].host.WriteFile("/usr/local/sbin/date", []byte("#!/bin/sh\nexec /bin/date -d '-1 minute' \"$@\"\n"), 0o755)
		f := c.doctor().names("clock_skew", isWarning, ms[1].name).advises(advice.Words("Correct the clock that is wrong"))
		must(t, unless(strings.Contains(f.Evidence, "behind"), "evidence: %s", f.Evidence))
		ms[1].host.Sh("rm /usr/local/sbin/date")
		f.follow().says("no findings")
	})
	step(t, "members that are away", func(t *testing.T) {
		c := c.during(t)
		c.run("member drain", "--name", ms[2].name).exits(0)
		c.doctor().names("member_drained", isWarning, ms[2].name).follow()
		c.killMember(ms[2])
		c.doctor().names("member_unhealthy", isError, ms[2].name).follow()
		c.doctor().isQuiet()
	})
}

func TestDoctorOnTheLayout(t *testing.T) {
	t.Parallel()
	c, ms := bareHosts(t, 2)
	h := ms[0].host
	h.Sh("mkdir -p /var/lib/etcd; mount -t tmpfs -o size=900m,mode=755 small /var/lib/etcd")
	const quota = "quota_backend_bytes = 100000000"
	together := member{"etcd1", h.Address, 3379, 3380, h}
	c = c.bootstrap(members{ms[0], together}, quota).keeping()

	c.doctor().names("shared_host", isWarning, "host.h1").advises(advice.Words("Give each member its own host"))
	c.declare(ms, quota).apply().changed(mainCluster)
	found := c.doctor()
	found.lacks("shared_host")

	f := found.names("even_size", isWarning, "").advises(advice.Words("Add a member block, or remove one"))
	c.declare(ms[:1], quota)
	f.follow()
	c.doctor().isQuiet()

	h.Sh("fallocate -l $(($(df --output=avail -B1 /var/lib/etcd | tail -1) - 200000000)) /var/lib/etcd/ballast")
	f = c.doctor().names("low_disk_space", isWarning, ms[0].name).advises(advice.Words("Make room on that disk"))
	h.Sh("rm /var/lib/etcd/ballast")
	f.follow().says("no findings")
}

// An earlier release made clusters without the checks, and this one must not restart them for that.
func TestCorruptionChecks(t *testing.T) {
	t.Parallel()
	mirror := rig.NewMirror(t)
	hasChecks := func(c liveCluster, n int, flags ...string) {
		c.t.Helper()
		for _, flag := range flags {
			equal(c.t, "members with "+flag, len(c.runningWith(flag)), n)
		}
	}
	newer := []string{"--corrupt-check-time=24h", "--feature-gates=CompactHashCheck=true"}

	step(t, "a new cluster has them, through an upgrade and on a new member", func(t *testing.T) {
		ms := freeMembers(t, 3)
		c := liveOnThisMachine(t, ms[:1], fromMirror(mirror, rig.V35))
		hasChecks(c, 1, "--experimental-corrupt-check-time=24h", "--experimental-compact-hash-check-enabled=true")
		c.declare(ms, fromMirror(mirror, rig.V36)).apply().changed(mainCluster)
		hasChecks(c, 3, newer...)
		c.converged()
		c.doctor().isQuiet()
		c.declare(ms, fromMirror(mirror, rig.V36), set("corrupt_check_time", "0s"), set("feature_gates", "CompactHashCheck=false")).apply().changed(mainCluster)
		hasChecks(c, 0, newer...)
		c.doctor().isQuiet()
	})
	step(t, "an existing one gets findings", func(t *testing.T) {
		ms := freeMembers(t, 1)
		c, old := liveCluster{operator: onThisMachine(t)}, set("etcd_bin", filepath.Join(rig.Etcd(t, rig.V35Old), "etcd"))
		c.released().bootstrap(ms, old)
		running := c.running()
		c.apply().exits(0)
		equal(t, "restarts", c.restartedSince(running), 0)
		found := c.doctor()
		found.names("data_bug", isWarning, ms[0].name)
		f := found.names("no_corruption_checks", isWarning, "")
		_, lines, _ := strings.Cut(f.Advice, "\n")
		c.declare(ms, fromMirror(mirror, rig.V35), lines)
		f.follow()
		c.doctor().isQuiet()
	})
}

func TestDoctorWithoutAMajority(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 2)
	c := liveOnThisMachine(t, ms).keeping()
	c.diverge(ms[1])
	f := c.doctor().names("data_differs", isError, "").advises(advice.Words("keep only the block of the member that you trust"))
	c.declare(ms[:1])
	f.follow()
	c.declare(ms)
	f.follow()
	c.doctor().lacks("data_differs")
	ms.serve(t, keptKey, "yes")
}

func TestDoctorOnServices(t *testing.T) {
	t.Parallel()
	ms, c := freeMembers(t, 3), liveCluster{operator: onThisMachine(t)}
	c.configure(ms.services()).apply().changed()
	c.keeping().doctor().isQuiet()
	c.diverge(ms[2])
	c.doctor().names("data_differs", isError, ms[2].name).advises(advice.Words("Stop that member and rename its data directory"))
	c.killMember(ms[2])
	c.typed(fmt.Sprintf("mv %s %[1]s.wrong", c.dataFiles(ms[2].name)[0])).exits(0)
	for _, told := range regexp.MustCompile("`etcdctl (member .*?)`").FindAllStringSubmatch(c.apply().exits(1).text(), 2) {
		// etcd changes no membership in the first seconds of a connection.
		rig.Eventually(t, patience, told[1], func() error { return unless(c.ctl(strings.Fields(told[1])...).code == 0, "it fails") })
	}
	c.apply().changed(ms[2].address())
	ms.serve(t, keptKey, "yes")
	c.doctor().lacks("data_differs")
}

func TestDoctorOnTheOperatorsCertificates(t *testing.T) {
	t.Parallel()
	step(t, "a CA", func(t *testing.T) {
		ms, o := freeMembers(t, 1), onThisMachine(t)
		use := func(end time.Time, generation int) {
			ca := newAuthority(t, fmt.Sprint("own", generation), end)
			o.writePair("ca", ca)
			o.configure(ms.cluster(tlsBlock(set("ca_cert_file", "ca.crt"), set("ca_key_file", "ca.key"), fmt.Sprint("ca_generation = ", generation))))
		}
		use(time.Now().AddDate(0, 3, 0), 1)
		o.apply().changed(mainCluster)
		f := o.doctor().names("ca_expiring", isWarning, "client CA").advises(advice.Words("in the tls block, which rotates both CAs"))
		use(time.Now().AddDate(5, 0, 0), 2)
		f.follow()
		o.doctor().isQuiet()
	})
	step(t, "a member's", func(t *testing.T) {
		ms, o := freeMembers(t, 1), onThisMachine(t)
		ca := newAuthority(t, "own", time.Now().AddDate(5, 0, 0))
		issue := func(template *x509.Certificate) {
			pair := ca.issue(t, template)
			o.writePair("server", pair)
		}
		ending := leaf("etcd", "127.0.0.1")
		ending.NotAfter = time.Now().AddDate(0, 0, 3)
		issue(ending)
		o.write("ca.crt", string(ca.cert))
		o.configure(ms.cluster(set("cert_file", o.dir+"/server.crt"), set("key_file", o.dir+"/server.key"), set("trusted_ca_file", o.dir+"/ca.crt"))).
			apply().changed()
		f := o.doctor().names("certificate_expiring", isError, ms[0].name).advises(advice.Words("Replace its files on the host"))
		issue(leaf("etcd", "127.0.0.1"))
		f.follow().says("no findings")
	})
}

// slowLink passes connections on, and holds each answer back while it is slow.
func slowLink(t *testing.T, from, to int, slow *atomic.Bool) {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", from))
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	pass := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", to))
		if err != nil {
			return
		}
		defer server.Close()
		go func() { _, _ = io.Copy(server, client); server.Close() }()
		for buffer := make([]byte, 1<<16); err == nil; {
			var n int
			if n, err = server.Read(buffer); slow.Load() {
				time.Sleep(400 * time.Millisecond)
			}
			_, _ = client.Write(buffer[:n]) // the other direction notices the end
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go pass(client)
		}
	}()
}

func TestDoctorOnASlowPeer(t *testing.T) {
	t.Parallel()
	ms, hidden := freeMembers(t, 3), rig.FreePorts(t, 1)[0]
	var slow atomic.Bool
	slowLink(t, ms[2].peerPort, hidden, &slow)
	o := onThisMachine(t)
	o.configure(ms[:2].cluster(ms[2].block(set("listen_peer_urls", fmt.Sprint("http://127.0.0.1:", hidden))), tlsBlock("enabled = false"))).
		apply().changed(mainCluster)
	slow.Store(true)
	// etcd smooths its round trips, and notes one every 30 seconds.
	var found checkup
	rig.Eventually(t, 3*patience, "the finding", func() error {
		found = o.doctor("--duration", "31s")
		slow := slices.DeleteFunc(slices.Clone(found.Findings), func(f etcdform.Finding) bool { return f.Code != "slow_peer" })
		return unless(len(slow) == 2, "%s", found.stdout)
	})
	found.names("slow_peer", isWarning, ms[:2].names()...).advises(advice.Words("Repair the network between their hosts"))
	found.says("from etcd0 to etcd2 is slow")
	o.doctor().names("slow_peer", isWarning, ms[:2].names()...)
	slow.Store(false)
	rig.Eventually(t, 3*patience, "the finding to go", func() error { return unless(!o.doctor().has("slow_peer"), "it stays") })
}
