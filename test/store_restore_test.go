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

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func TestEveryHostIsLost(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 3)
	ms, o, store := membersAcross(lab.Hosts), overSSH(t, lab, "ops"), onS3(lab.StartS3(t))
	rest := strings.Join([]string{
		store.block("offsite", o.newKey("backup.key")), backupBlock(rarely),
		block("etcd_certificate", "app", inCluster, set("directory", "app")),
		block("etcd_auth", "main", inCluster, set("root_password", rootPassword)),
	}, "\n")
	o.configure(hostBlocks(lab.Hosts), ms.cluster(cheapHashes), rest).apply().changed(mainCluster)
	for _, command := range []string{
		"role add writer", "role grant-permission writer readwrite /app/ --prefix",
		"user add app --no-password", "user grant-role app writer", "put /secret yes",
	} {
		o.ctl(strings.Fields(command)...).exits(0)
	}
	// The client reads its files once, and so keeps the old certificate and the old CA whatever apply does.
	login := keyPair{cert: readFile(t, o.dir+"/app/ca.crt")}.presenting(t, readPair(t, o.dir+"/app/client"))
	app := ms.clientWith(t, login)
	put(t, app, "/app/kept", "yes")
	lease := call(t, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) { return app.Grant(ctx, 3600) })
	call(t, func(ctx context.Context) (*clientv3.PutResponse, error) {
		return app.Put(ctx, "/app/leased", "yes", clientv3.WithLease(lease.ID))
	})
	first := o.push()

	step(t, "the timers' snapshots", func(t *testing.T) {
		o := o.in(t)
		put(t, app, "/app/timed", "yes")
		name, revision := ms[1].backUp(t), o.revision()
		listed := o.run("snapshot list", "--json").exits(0).listed()
		equal(t, "snapshots", len(listed), 2)
		equal(t, "the timer's", listed[0], etcdform.ListedSnapshot{
			ID: strings.TrimSuffix(strings.TrimPrefix(name, "main+"), ".db"), Time: listed[0].Time, Revision: revision, Version: rig.V37,
			Size: int64(len(ms[1].host.ReadFile(backupDirectory + "/" + name))), Location: "host.h2:" + backupDirectory + "/" + name, Address: backupAddress,
		})
		o.run("ctl", "--latest", "--", "get", "/app/timed").exits(0).says("yes")
		o.run("snapshot verify", "--id", listed[0].ID).exits(0)
		put(t, app, "/app/late", "yes")
		put(t, app, "/app/late", "again")
		o.leavesAlone(func() {
			r := o.run("snapshot restore", "--latest").exits(1).
				says("cluster: +main", "version: +etcd "+rig.V37, fmt.Sprint("revision: +", revision), "keys: +4,")
			r.says("time: +"+listed[0].Time.Format("2006-01-02 15:04:05"), fmt.Sprintf("will be lost: revisions %d to %d", revision+1, revision+2)).
				hides("another cluster")
		})
	})
	step(t, "back in time", func(t *testing.T) {
		o := o.in(t)
		o.follow("Go back in time", "ID="+first)
		equal(t, "/app/timed", get(t, app, "/app/timed"), absent)
		o.run("status").exits(0).hides("from before a restore")
	})

	o.push()
	put(t, app, "/app/late", "yes")
	before := o.revision()
	for _, h := range lab.Hosts {
		out, _ := h.Try("grep -rlF " + store.s3.SecretKey + " /etc /var /run/etcdform /root /home /tmp") // the output tells
		equal(t, "files with the store's secret on "+h.Name, out, "")
		h.Crash()
	}
	must(t, os.RemoveAll(filepath.Join(o.dir, ".etcdform")))
	fresh := []*rig.Host{lab.AddHost(), lab.AddHost(), lab.AddHost()}
	o.trustHosts(lab)
	ms = membersAcross(fresh)
	o.configure(hostBlocks(fresh), ms.cluster(cheapHashes), rest)

	o.run("status").exits(1).advises(advice.Words("Do not apply: if that data is lost"))
	out := o.follow("Every host is lost")
	must(t, unless(strings.Contains(out, "the CAs come from the backup") && !strings.Contains(out, "the snapshot is of another"), "the restore said:\n%s", out))
	o.converged()
	app = ms.clientWith(t, login)
	equal(t, "keys", fmt.Sprint(get(t, app, "/app/kept"), get(t, app, "/app/late")), "yes"+absent)
	left := call(t, func(ctx context.Context) (*clientv3.LeaseTimeToLiveResponse, error) {
		return app.TimeToLive(ctx, lease.ID, clientv3.WithAttachedKeys())
	})
	equal(t, "the lease", fmt.Sprintf("%d %s", left.GrantedTTL, left.Keys), "3600 [/app/leased]")
	_, err := app.Get(t.Context(), "/secret")
	must(t, unless(err != nil && strings.Contains(err.Error(), "permission denied"), "a read beyond the role gives %v", err))
	must(t, unless(o.revision() > before, "the revision has not risen"))
}

func TestTheCAsOfABackup(t *testing.T) {
	t.Parallel()
	c := changingHere(t)
	c.ms = c.ms[:1]
	c.withStore()
	files := changeFiles{version: rig.V37}
	with := func(tls ...string) *operator {
		files.tls = strings.Join(tls, "\n")
		return c.use(files)
	}
	loseAll := func() {
		c.killLocal(c.ms...)
		for _, dir := range []string{c.root + "/etc", c.root + "/var", c.root + "/run", c.dir + "/.etcdform"} {
			must(c.t, os.RemoveAll(dir))
		}
	}
	restore := func(id string, args ...string) *result {
		return c.run("snapshot restore", c.withKey(append(args, "--id", id)...)...)
	}
	c.create(files)
	revoked := c.app()
	files.app = "generation = 2"
	with().apply().changed(mainCluster)
	old, first := c.app(), c.push()

	c.step("a revoked certificate stays so", func(t *testing.T) {
		loseAll()
		restore(first, "--yes").exits(0)
		c.ms.letsIn(t, "the client", &old, true)
		c.ms.letsIn(t, "the revoked certificate", &revoked, false)
		c.isWell()
		equal(t, "the client's certificate", c.app().cert, old.cert)
	})
	c.step("a restore that is killed", func(t *testing.T) {
		for _, words := range []string{"issue certificates", "upload the snapshot's data", "start the restored cluster"} {
			loseAll()
			c.killedDuring(words, "snapshot restore", c.withKey("--id", first, "--yes")...)
			restore(first, "--yes").exits(0)
			c.ms.letsIn(t, "the client", &old, true)
		}
	})
	c.step("an empty cluster was created first", func(t *testing.T) {
		loseAll()
		c.plan().advises(advice.Words("this creates an empty cluster, but the store has")).says("--id " + first)
		c.apply().changed(mainCluster).says("the store has backups")
		c.apply().hides("the store has backups")
		c.run("status").exits(0).says("its backups are from before a restore, or of another cluster")
		restore(first).exits(1).says("of another cluster").advises(advice.Words("was created empty in place of the lost one"))
		c.run("destroy", "--delete-data", "--yes").exits(0)
		restore(first, "--yes").exits(0)
		c.ms.letsIn(t, "the client", &old, true)
		c.isWell()
		old = c.app()
	})
	var paused string
	c.step("a paused rotation goes on", func(t *testing.T) {
		with("ca_generation = 2", "keep_old_ca = true").apply().exits(0)
		paused = c.push()
		next := c.app()
		loseAll()
		restore(paused, "--yes").exits(0)
		c.ms.letsIn(t, "the old certificate", &old, true)
		c.ms.letsIn(t, "the new certificate", &next, true)
		with("ca_generation = 2")
		c.isWell()
		c.ms.letsIn(t, "the old certificate", &old, false)
		c.ms.letsIn(t, "the new certificate", &next, true)
	})
	c.step("an old CA does not come back", func(t *testing.T) {
		next := c.app()
		restore(first, "--yes").exits(0).hides("the hosts keep their CAs")
		c.ms.letsIn(t, "the old certificate", &old, false)
		loseAll()
		restore(paused, "--yes").exits(0)
		c.ms.letsIn(t, "the old certificate", &old, false)
		c.ms.letsIn(t, "the new certificate", &next, true)
		c.isWell()

		loseAll()
		with()
		restore(paused, "--yes").exits(1).says("gone on to generation 2")
		with("ca_generation = 2")
		restore(first, "--yes").exits(0).advises(advice.Words("If that rotation never took place"))
		c.ms.letsIn(t, "the old certificate", &old, false)
		loseAll()
		with("ca_generation = 1")
		restore(first, "--yes").exits(0)
		c.ms.letsIn(t, "the old certificate", &old, true)
	})
	c.step("the operator's own key is in no backup", func(t *testing.T) {
		own := newAuthority(t, "own", time.Now().AddDate(10, 0, 0))
		c.writePair("own", own)
		for _, keep := range []string{"keep_old_ca = true", ""} {
			with("ca_generation = 2", set("ca_cert_file", "own.crt"), set("ca_key_file", "own.key"), keep).apply().exits(0)
			id := c.push()
			location := c.run("snapshot list", "--json").exits(0).listed()[0].Location
			out, err := c.command("sh", "-ec", `age -d -i "$1" "$2" | tar t`, "sh", c.dir+"/backup.key",
				filepath.Join(filepath.Dir(location), id+".ca.tar.age")).Output()
			must(t, err)
			names := strings.Fields(string(out))
			must(t, unless(slices.Contains(names, "peer-ca.key") && !slices.Contains(names, "ca.key"), "the backup has %s", names))
			loseAll()
			restore(id, "--yes").exits(0)
			c.ms.letsIn(t, "the client", new(c.app()), true)
			c.apply().exits(0)
		}
	})
}

func TestAnotherClustersSnapshot(t *testing.T) {
	t.Parallel()
	own, twin := liveOnThisMachine(t, freeMembers(t, 1)).keeping(), liveOnThisMachine(t, freeMembers(t, 1))
	shared := directoryStore(t, 0).block("offsite", own.newKey("backup.key"), keepOnlyNewest)
	own.write("store.hcl", shared)
	twin.write("store.hcl", shared)
	ours, theirs := own.push(), twin.push()
	equal(t, "backups", own.provenIDs(), []string{theirs, ours})
	id, _ := own.storeAge()
	equal(t, "the newest in status", id, ours)
	own.restoreLatest().exits(1).says("Snapshot "+ours, theirs+" is newer, and was skipped: it is of another cluster")
	own.run("snapshot restore", own.withKey("--id", theirs)...).exits(1).says("Warning: .*of another cluster.*its cluster's ID is")

	file := filepath.Join(own.dir, "etcd.db")
	own.save(file).exits(0)
	own.run("snapshot restore", "--file", file).exits(1).says("time: ", "keys: +1,").hides("another cluster")
	twin.save(file).exits(0)
	must(t, os.Remove(file+".json"))
	own.run("snapshot restore", "--file", file).exits(1).says("the file's time", "Warning: .*the hosts have none of its members")
	own.write("etcd.db.json", `{"format": 1, "etcd_version": "`+rig.V37+`", "cluster": "staging"}`)
	own.restore(file).exits(0).says("Warning: .*its name is staging")
}

func TestAnAdoptedClusterIsLost(t *testing.T) {
	t.Parallel()
	a := toAdopt(t, rig.NewLab(t, 3), kubespray)
	a.imports()
	a.write("store.hcl", directoryStore(t, 0).block("offsite", a.newKey("backup.key")))
	// A backup is most wanted before the takeover.
	var before string
	a.leavesAlone(func() { before = a.push() })
	a.apply("--yes").changed(mainCluster)
	// New hosts lack the other tool's binaries.
	a.with(set("mirror", a.lab.Mirror().URL))
	for _, id := range []string{a.push(), before} {
		startOver(a.operator, a.lab)
		a.run("snapshot restore", a.withKey("--id", id, "--yes")...).exits(0).says("the CAs come from the backup")
		a.ms.letsIn(t, "the other tool's certificate", &a.client, true)
		a.apply("--yes").exits(0)
		a.converged()
		equal(t, keptKey, get(t, a.ms.secureClient(t), keptKey), "yes")
	}
}
