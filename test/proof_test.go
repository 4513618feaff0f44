package test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/storage"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/manual"
	"github.com/etcdform/etcdform/test/rig"
)

// withStore adds an encrypted store in a directory, in a file of its own.
func (c liveCluster) withStore(lines ...string) {
	c.t.Helper()
	c.write("store.hcl", directoryStore(c.t, 0).block("offsite", append(lines, c.newKey("backup.key"))...))
}

// pushMeddling pushes through the Go API, and calls meddle each time that a snapshot has been saved and not yet compared.
func (o *operator) pushMeddling(meddle func()) (*etcdform.Result, error) {
	o.t.Helper()
	loaded, err := etcdform.Load(etcdform.Options{
		Paths: []string{o.dir}, Root: o.root, Storage: storage.New(), Builtin: &etcdform.Builtin{Path: o.binary, Version: rig.V37},
		Progress: func(e etcdform.Event) {
			if e.Text == "reading the snapshot" {
				meddle()
			}
		},
	})
	must(o.t, err)
	return loaded.PushSnapshot(o.t.Context(), etcdform.ClusterOptions{})
}

// Each minor hashes by its own code, and the built-in etcd must agree with all.
func TestTheProofOnEachVersion(t *testing.T) {
	t.Parallel()
	for _, version := range []string{rig.V34, rig.V35Old, rig.V36, rig.V37} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			ms := freeMembers(t, 2)
			c := liveOnThisMachine(t, ms, fromMirror(rig.NewMirror(t), version), asRoot, cheapHashes)
			c.withStore()
			proves := func(keys int) {
				t.Helper()
				pushed := c.run("snapshot push", "--json").changed(offsite).says("from member etcd(0.*member etcd1|1.*member etcd0)").snapshot()
				equal(t, "keys, revision and version", fmt.Sprint(pushed.Keys, pushed.Revision, pushed.Version), fmt.Sprint(keys, c.revision(), version))
				c.verify("--latest").exits(0)
			}
			proves(0)

			enableAuth(t, ms.client(t))
			client := ms.clientAs(t, "root", rootPassword)
			compact := func(revision int64) {
				_, err := client.Compact(t.Context(), revision, clientv3.WithCompactPhysical())
				must(t, err)
			}
			for _, key := range []string{keptKey, keptKey, "/gone", "/again"} {
				put(t, client, key, "yes")
			}
			c.ctl("del", "/again").exits(0)
			put(t, client, "/again", "yes")
			c.ctl("del", "/gone").exits(0)
			proves(2)
			compact(c.revision() - 2)
			proves(2)
			// The last write is a deletion, which this compaction may remove.
			compact(c.revision())
			proves(2)

			put(t, client, "/a", "1")
			put(t, client, "/a", "2")
			tries, revision := 0, c.revision()
			_, err := c.pushMeddling(func() {
				tries++
				put(t, client, "/a", "3")
				compact(revision - 1)
			})
			must(t, err)
			equal(t, "snapshots beside a compaction of older revisions", tries, 1)
			c.verify("--latest").exits(0)

			overtake := func() {
				put(t, client, "/a", "4")
				compact(c.revision())
			}
			tries = 0
			_, err = c.pushMeddling(func() {
				if tries++; tries == 1 {
					overtake()
				}
			})
			must(t, err)
			equal(t, "snapshots when a compaction overtakes the first", tries, 2)
			_, err = c.pushMeddling(overtake)
			must(t, unless(err != nil && strings.Contains(err.Error(), "was compacted"), "a push that is always overtaken gives %v", err))

			c.restoreLatest("--yes").exits(0).hides("another cluster")
			proves(3)
			w := startWriter(t, ms.clientAs(t, "root", rootPassword))
			c.push()
			c.push()
			w.finish()
			c.verify("--latest").exits(0)
		})
	}
}

func TestTheProofFindsDamage(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 3)
	c := liveOnThisMachine(t, ms).keeping()
	c.withStore(keepOnlyNewest)
	inBackup := func(c liveCluster) string {
		return c.run("ctl", c.withKey("--latest", "--", "get", keptKey, "--print-value-only")...).exits(0).stdout
	}
	// With etcd2 as the leader, the snapshot is from etcd0, and etcd1 is asked first.
	for _, odd := range ms[:2] {
		step(t, odd.name+" differs", func(t *testing.T) {
			c := c.during(t)
			c.diverge(odd)
			c.lead(ms, ms[2])
			r := c.run("snapshot push").exits(0).advises(advice.Words("which the backup has. Replace that member")).says("keys of member " + odd.name + " differ")
			equal(t, "the backup's value", inBackup(c), "yes\n")
			c.typeAsTold(r)
			c.run("snapshot push").exits(0).hides("differ")
		})
	}
	step(t, "nothing is pruned under an alarm", func(t *testing.T) {
		c := c.during(t)
		good := c.provenIDs()
		c.raiseCorrupt(ms)
		c.run("snapshot push").exits(0).says("CORRUPT alarm is raised.*nothing was pruned")
		equal(t, "proven backups", c.provenIDs(), good)
		c.verify("--latest").exits(0).says("Snapshot "+good[0], "skipped: it was taken under the CORRUPT alarm")
		c.ctl("alarm", "disarm").exits(0)
		call(t, func(ctx context.Context) (*pb.AlarmResponse, error) {
			full := &pb.AlarmRequest{Action: pb.AlarmRequest_ACTIVATE, Alarm: pb.AlarmType_NOSPACE, MemberID: 1}
			return pb.NewMaintenanceClient(c.connect(ms...).ActiveConnection()).Alarm(ctx, full)
		})
		id := c.run("snapshot push", "--json").changed(offsite).says("NOSPACE alarm is raised, so nothing was pruned").snapshot().ID
		equal(t, "proven backups", c.provenIDs(), []string{id, good[0]})
		c.ctl("alarm", "disarm").exits(0)
	})
	step(t, "two members differ, and there is no third", func(t *testing.T) {
		c := c.during(t)
		good := c.push()
		c.declare(ms[:2]).apply().changed(mainCluster)
		c.diverge(ms[1])
		c.run("snapshot push", "--json").exits(1).says("no two members have the same keys", `"code": "corrupt"`)
		equal(t, "backups", c.provenIDs(), []string{good})
	})
	step(t, "there is no quorum", func(t *testing.T) {
		c := c.during(t)
		c.killMember(ms[1])
		c.run("snapshot push").exits(1).advises(advice.Words("nothing to prove a snapshot against"))
		c.save(filepath.Join(c.dir, "left.db")).exits(0)
	})
}

func TestReadingASnapshot(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 1)
	c := liveOnThisMachine(t, ms, asRoot, cheapHashes)
	c.withStore()
	const value = "two\nlines\x00\xff\n"
	put(t, ms.client(t), "/app/config", value)
	enableAuth(t, ms.client(t))
	client := ms.clientAs(t, "root", rootPassword)
	lease := call(t, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) { return client.Grant(ctx, 2) })
	_, err := client.KeepAlive(t.Context(), lease.ID)
	must(t, err)
	call(t, func(ctx context.Context) (*clientv3.PutResponse, error) {
		return client.Put(ctx, "/leased", "yes", clientv3.WithLease(lease.ID))
	})
	c.push()
	file := filepath.Join(t.TempDir(), "etcd.db")
	c.save(file).exits(0)

	c.ctl("del", "/app/config").exits(0)
	c.follow("A key is lost")
	equal(t, "the key that was written back", get(t, client, "/app/config"), value)
	c.ctl("del", "/app/config").exits(0)
	c.push()
	c.typedWithYes(manual.Guide(t, "recovery").Under("A key is lost").Code("sh")).exits(5).says("does not have the key")
	equal(t, "the key", get(t, client, "/app/config"), absent)

	c.killMember(ms[0])
	reading := func(args ...string) *result {
		return c.run("ctl", c.withKey(append([]string{"--latest", "--"}, args...)...)...)
	}
	c.leavesAlone(func() {
		equal(t, "output", reading("get", "/leased").exits(0).stdout, "/leased\nyes\n")
		reading("-w", "json", "user", "list").exits(0).says("root")
		var left struct{ TTL int64 }
		reading("lease", "timetolive", fmt.Sprintf("%x", lease.ID), "-w", "json").exits(0).decode(&left)
		must(t, unless(time.Duration(left.TTL)*time.Second > time.Hour, "the lease would end in %d s", left.TTL))
		for _, write := range []string{"put get x", "del /leased", "snapshot save copy.db", "user add get", "-w get put k v"} {
			reading(strings.Fields(write)...).exits(1).says("can only be read")
		}
	})

	// A file needs no configuration.
	cmd := c.command(c.binary, "ctl", "--file", file, "--", "get", "/leased", "--print-value-only")
	cmd.Dir = t.TempDir()
	out, err := cmd.Output()
	must(t, err)
	equal(t, "output", string(out), "yes\n")
	c.verify("--file", file).exits(0).says("cluster: +main", "keys: +2", "No hash")
	c.verify().exits(1).says("name the snapshot with --file, --id or --latest")
	c.verify("--latest", "--file", file).exits(1).says("only one")
	c.run("snapshot push", "--file", file).exits(1).says("does not apply")
}

const backupFixture = "testdata/backup/format-1"

func TestABackupOfFormat1(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 1), onThisMachine(t)
	must(t, os.CopyFS(o.dir, os.DirFS(backupFixture)))
	o.configure(ms.cluster(), block("etcd_backup_store", "offsite", inCluster, set("url", "store")))
	pair := func(name string) keyPair {
		cert, err := os.ReadFile(filepath.Join(o.dir, name+".crt"))
		must(t, err)
		key, err := os.ReadFile(filepath.Join(o.dir, name+".key"))
		must(t, err)
		return keyPair{cert, key}
	}
	ids := o.provenIDs()
	equal(t, "backups", len(ids), 2)
	o.run("snapshot verify", "--id", ids[1]).exits(0).says("hash that was recorded")
	verified := o.verify("--latest", "--json").exits(0).snapshot()
	equal(t, "the manifest", fmt.Sprint(verified.Cluster, verified.Version, verified.Keys, verified.Proven), fmt.Sprint("main", "3.7.4", 2, true))

	// Stock tools open it.
	for _, suffix := range []string{".db.zst.age", ".ca.tar.age"} {
		must(t, os.Link(filepath.Join(o.dir, "store/main", ids[0]+suffix), filepath.Join(o.dir, ids[0]+suffix)))
	}
	script := manual.Read(t, "docs/reference/backups.md").Under("Open a backup without etcdform").Code("sh")
	o.typedWithYes(script, "ID="+ids[0], "PATH="+rig.Etcd(t, rig.V37)+":"+os.Getenv("PATH")).exits(0)
	_, err := os.Stat(filepath.Join(o.dir, "restored/member/snap/db"))
	must(t, err)
	ca := pair("ca")

	o.configure(ms.cluster(set("version", rig.V37), set("mirror", rig.NewMirror(t).URL)), block("etcd_backup_store", "offsite", inCluster, set("url", "store")))
	o.restoreLatest("--yes").exits(0)
	client := rig.NewEtcdClient(t, nil, clientv3.Config{Endpoints: []string{ms[0].secureURL()}, TLS: ca.presenting(t, pair("client"))})
	equal(t, "/app/kept", get(t, client, "/app/kept"), "yes")
	must(t, unless(read(t, client, "/app/leased").Kvs[0].Lease != 0, "the lease is gone"))
	ms.letsIn(t, "the revoked certificate", new(pair("revoked")), false)
	must(t, unless(slices.Contains(strings.Fields(o.ctl("user", "list").exits(0).stdout), "app"), "the user is gone"))
}
