package test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// localData is the data directory of a member of an operator that is onThisMachine.
func (o *operator) localData(m member) string { return filepath.Join(o.root, m.dataDir()) }

// killLocal kills members that run on this machine, so that they write nothing more.
func (o *operator) killLocal(ms ...member) {
	o.t.Helper()
	rig.Eventually(o.t, patience, "the members to end", func() error {
		var left []string
		for _, text := range processesUnder(o.root) {
			open, _ := filepath.Glob("/proc/" + text + "/fd/*") // the pattern is valid
			if slices.ContainsFunc(open, func(link string) bool {
				file, _ := os.Readlink(link) // a file that was closed meanwhile matches nothing
				return slices.ContainsFunc(ms, func(m member) bool { return strings.HasPrefix(file, o.localData(m)+"/") })
			}) {
				pid, err := strconv.Atoi(text)
				must(o.t, err)
				_ = syscall.Kill(pid, syscall.SIGKILL) // the next try tells
				left = append(left, text)
			}
		}
		return unless(len(left) == 0, "still running: %v", left)
	})
}

func (o *operator) save(file string) *result {
	o.t.Helper()
	return o.run("snapshot save", "--file", file)
}

func TestSurvivorOfLostHosts(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 3)
	ms, o := membersAcross(lab.Hosts), overSSH(t, lab, "ops")
	// A lost host's port is closed, which is noticed sooner than silence.
	lose := func(m member) {
		m.host.Sh("systemctl stop " + m.unit() + " ssh.socket ssh.service 2>/dev/null || true")
	}
	o.configure(hostBlocks(lab.Hosts), ms.cluster()).apply().changed(mainCluster)
	m, file := ms[0], filepath.Join(o.dir, "survivor.db")
	c := ms[:1].secureClient(t)
	enableAuth(t, c)
	put(t, c, "/kept", "yes")
	lose(ms[1])
	lose(ms[2])

	step(t, "it still runs", func(t *testing.T) {
		o := o.in(t)
		o.save(file).exits(0).says("no quorum", "from member etcd0", "may lack the last writes", "later writes: member etcd1")
		o.ctl("snapshot", "save", file+".ctl").exits(0).says("no quorum")
	})
	step(t, "it is stopped", func(t *testing.T) {
		o := o.in(t)
		m.host.Sh("systemctl kill --signal=KILL " + m.unit() + "; systemctl stop " + m.unit())
		o.ctl("get", "/kept").exits(1).says("etcd0 on host.h1: it does not run", "etcd1 on host.h2: .*cannot reach").hides("from its disk")
		o.ctl("snapshot", "save", file+".ctl").exits(1).says("it does not run").advises(advice.Words("To copy a member's data from its disk"))
		o.save(file).exits(0).says("from the files of member etcd0")
	})
	step(t, "it was restarted, and its data goes to other hosts", func(t *testing.T) {
		o := o.in(t)
		m.host.Sh("systemctl start --no-block " + m.unit())
		awaitScript(t, m.host, "the member to listen", "ss -Hltn sport = :2380 | grep -q .")
		o.ctl("snapshot", "save", file+".ctl").exits(1).advises(advice.Words("To copy a member's data from its disk"))
		o.save(file).exits(0).says("from the files of member etcd0")

		o.restore(file).exits(1).advises(advice.Words("bring it back, or give the member another"))
		ms = members{m, {"etcd1", m.ip, 3379, 3380, m.host}, {"etcd2", m.ip, 4379, 4380, m.host}}
		o.configure(hostBlocks(lab.Hosts), ms.cluster())
		o.restore(file).exits(0).advises(advice.Words("stop it before clients find it"))
		// An old member comes back, and does the restored cluster no harm until it is stopped.
		lab.Hosts[1].Sh("systemctl start --no-block " + ms[1].unit())
		o.ctl("put", "/restored", "yes").exits(0)
		lab.Hosts[1].Sh("systemctl disable --now " + ms[1].unit())
		o.configure(hostBlock(m.host), ms.cluster()).apply().exits(0)
		o.run("status").exits(0)
		equal(t, "/kept", o.value("/kept"), "yes")
	})
	step(t, "it crashes at each start", func(t *testing.T) {
		o := o.in(t)
		ms = ms[:1]
		o.configure(hostBlock(m.host), ms.cluster("strict_reconfig_check = false")).restore(file).exits(0)
		o.ctl("put", "/last", "yes").exits(0)
		o.ctl("member", "remove", fmt.Sprintf("%x", memberIDs(t, ms.secureClient(t))[m.name]))
		awaitScript(t, m.host, "the member to panic again", "test $(journalctl -u "+m.unit()+" | grep -c 'panic: removed all voters') -ge 2")
		o.save(file).exits(0).says("from the files of member etcd0").hides("was removed")
		o.restore(file).exits(0)
		o.converged()
		equal(t, "/last", o.value("/last"), "yes")
	})
}

func TestSurvivorIsChosenWell(t *testing.T) {
	t.Parallel()
	mirror, ms, o := rig.NewMirror(t), freeMembers(t, 3), onThisMachine(t)
	// With so long a batch, the last writes are only in the log. Without pre_vote, as on etcd 3.4, a member that is alone
	// writes to its log at each election.
	o.configure(ms.cluster(fromMirror(mirror, rig.V35), set("backend_batch_interval", "1h"), "pre_vote = false",
		asRoot, tlsBlock("enabled = false")))
	o.apply().changed(mainCluster)
	put(t, ms.client(t), "/first", "yes")
	enableAuth(t, ms.client(t))
	file := filepath.Join(o.dir, "survivor.db")
	aside := func(t *testing.T, m member) (back func()) {
		must(t, os.Rename(o.localData(m), o.localData(m)+".away"))
		return func() { must(t, os.Rename(o.localData(m)+".away", o.localData(m))) }
	}
	o.killLocal(ms[0])
	c := ms[1:2].clientAs(t, "root", rootPassword)
	put(t, c, "/gone", "soon")
	lease := call(t, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) { return c.Grant(ctx, 3600) })
	ops := []clientv3.Op{clientv3.OpDelete("/gone"), clientv3.OpPut("/leased", "yes", clientv3.WithLease(lease.ID)), clientv3.OpPut("/last", "yes")}
	for _, op := range ops {
		call(t, func(ctx context.Context) (clientv3.OpResponse, error) { return c.Do(ctx, op) })
	}
	o.killLocal(ms[2])
	aside(t, ms[2])

	step(t, "a password cannot be checked without a quorum", func(t *testing.T) {
		o.in(t).save(file).exits(0).says("from the files of member etcd1").hides(rootPassword)
	})
	o.killLocal(ms[1])
	step(t, "damage is found", func(t *testing.T) {
		o := o.in(t)
		database := filepath.Join(o.localData(ms[1]), "member/snap/db")
		sound := readFile(t, database)
		o.put(database, append(slices.Clone(sound[:2*os.Getpagesize()]), strings.Repeat("x", len(sound))...))
		o.save(file+".old").exits(0).says("from the files of member etcd0", "etcd1.*damaged")
		back := aside(t, ms[0])
		o.save(file).exits(1).says("no member's data can be read", "damaged")
		back()
		o.put(database, sound)

		log := filepath.Join(o.localData(ms[0]), "member/wal/0000000000000000-0000000000000000.wal")
		must(t, os.WriteFile(log, []byte("garbage, and no record"), 0o600))
	})
	step(t, "the stopped member that is furthest ahead, with its log", func(t *testing.T) {
		o := o.in(t)
		o.save(file).exits(0).says("from the files of member etcd1", "log of member etcd0 .*cannot be read").hides("log of member etcd1")
		o.restore(file).exits(0)
		c := ms.clientAs(t, "root", rootPassword)
		equal(t, "keys", fmt.Sprint(get(t, c, "/last"), get(t, c, "/gone")), "yes"+absent)
		equal(t, "lease", read(t, c, "/leased").Kvs[0].Lease, int64(lease.ID))
		o.run("status").exits(0)
	})
}

func TestSurvivorIsNoLearner(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 2), onThisMachine(t)
	o.configure(ms[:1].cluster(tlsBlock("enabled = false"))).apply().changed(mainCluster)
	voter, learner, c := o.localData(ms[0]), ms[1], ms[:1].client(t)
	o.killLocal(ms[0])
	must(t, os.CopyFS(voter+".behind", os.DirFS(voter)))
	o.apply().changed(mainCluster)
	call(t, func(ctx context.Context) (*clientv3.MemberAddResponse, error) {
		return c.MemberAddAsLearner(ctx, []string{learner.peerURL()})
	})
	etcd := exec.CommandContext(t.Context(), filepath.Join(rig.Etcd(t, rig.V37), "etcd"), "--name", learner.name, "--data-dir", o.localData(learner),
		"--listen-client-urls", learner.clientURL(), "--advertise-client-urls", learner.clientURL(),
		"--listen-peer-urls", learner.peerURL(), "--initial-advertise-peer-urls", learner.peerURL(),
		"--initial-cluster", "etcd0="+ms[0].peerURL()+",etcd1="+learner.peerURL(), "--initial-cluster-state", "existing")
	must(t, etcd.Start())
	read(t, ms[1:].client(t), "/", clientv3.WithSerializable())
	must(t, etcd.Process.Signal(syscall.SIGTERM))
	_ = etcd.Wait() // it ends by the signal
	o.killLocal(ms[0])
	must(t, os.RemoveAll(voter))

	file := filepath.Join(o.dir, "survivor.db")
	o.configure(ms.cluster(tlsBlock("enabled = false")))
	o.save(file).exits(0).says("etcd1 .*is a learner")
	must(t, os.Rename(voter+".behind", voter))
	o.save(file).exits(0).says("from the files of member etcd0").hides("learner")
}
