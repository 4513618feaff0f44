package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

const (
	serviceMountAdvice   = advice.Words("is missing. If the disk is not mounted, mount it. Otherwise")
	serviceReplaceAdvice = advice.Words("` and `etcdctl member add")
	serviceAddAdvice     = advice.Words("since its cluster no longer lists it, then apply again")
	serviceOthersAdvice  = advice.Words("start the other members, and apply again: they may have the data")
	serviceRestoreAdvice = advice.Words("restore a snapshot, since no other member has the data")
)

// keepsData checks that a result offers nothing that loses data.
func (r *result) keepsData() *result {
	r.t.Helper()
	r.hides("--recreate-empty")
	r.hides("snapshot restore")
	return r
}

func TestServiceAdviceWhileTheClusterLives(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 3), onThisMachine(t)
	o.configure(ms.services()).apply().changed()
	put(t, ms.client(t), "/kept", "yes")

	step(t, "a disk that is not mounted", func(t *testing.T) {
		o, data := o.in(t), filepath.Join(o.root, ms[2].dataDir())
		o.configure(ms.servicesStopping(2)).apply().changed()
		must(t, os.Rename(data, data+".unmounted"))
		o.configure(ms.services()).refusesAdvising(serviceMountAdvice).keepsData().hides("force_new_cluster")
		must(t, os.Rename(data+".unmounted", data))
		o.appliesAndServes(ms)
	})

	step(t, "one member is lost while all are stopped", func(t *testing.T) {
		o := o.in(t)
		o.configure(ms.servicesStopping(0, 1, 2)).apply().changed()
		o.loseDataOf(ms[0])
		// Files that have only this member show nothing of the others' data.
		o.configure(ms.service(0)).refusesAdvising(serviceOthersAdvice).keepsData()
		o.configure(ms[:1].services(), ms.service(1), ms.service(2)).refusesAdvising(serviceOthersAdvice).keepsData()
		o.configure(ms.services()).refusesAdvising(serviceOthersAdvice).keepsData()
		o.configure(ms.servicesStopping(0)).apply().changed()

		r := o.configure(ms.services()).refusesAdvising(serviceReplaceAdvice).keepsData()
		ms[1:].etcdctlHere(t, r.quotedCommand("etcdctl member remove")...)
		add := o.refusesAdvising(serviceAddAdvice).keepsData().quotedCommand("etcdctl member add")
		equal(t, "the command", add, r.quotedCommand("etcdctl member add"))
		ms[1:].etcdctlHere(t, add...)
		o.appliesAndServes(ms)
	})

	step(t, "a plan counts a stop before a restart", func(t *testing.T) {
		o, stop := o.in(t), set("action", "stop")
		o.configure(ms.service(0, stop), ms.service(1, "max_txn_ops = 200"), ms.service(2))
		o.plan().exits(1).says("cannot restart " + ms[1].name + ".* the quorum would be lost")
		o.configure(ms.service(0, stop), ms.service(1, "max_txn_ops = 200"), ms.service(2, stop))
		o.plan().changed().says("no quorum by then")
		o.configure(ms.services()).apply().unchanged()
	})

	step(t, "a majority is lost", func(t *testing.T) {
		o := o.in(t)
		o.configure(ms.service(0, "force_new_cluster = true"), ms.service(1), ms.service(2))
		o.refusesAdvising(advice.Words("would split a cluster that has a quorum: remove it from the files"))
		o.configure(ms.services()).appliesAndServes(ms)

		o.configure(ms.servicesStopping(1, 2)).apply().changed()
		o.loseDataOf(ms[1], ms[2])
		r := o.configure(ms.services()).refusesAdvising(advice.Words("since too few members have data for a quorum"))
		r.keepsData().says("force_new_cluster = true on " + ms[0].name)
		stop := set("action", "stop")
		o.configure(ms.service(0, "force_new_cluster = true"), ms.service(1, stop), ms.service(2, stop)).apply().changed(ms[0].address())
		const idle = advice.Words("force_new_cluster has nothing to do, and is not passed to etcd: remove it")
		o.apply().advises(idle).unchanged()

		// The first addition takes the quorum until that member has joined, which is no reason to force again.
		r = o.configure(ms.services()).refusesAdvising(serviceAddAdvice).keepsData()
		r.hides(string(idle))
		ms[:1].etcdctlHere(t, r.quotedCommand("etcdctl member add "+ms[1].name)...)
		o.refusesAdvising(serviceOthersAdvice).keepsData().hides("force_new_cluster")
		o.configure(ms.servicesStopping(2)).apply().changed()
		r = o.configure(ms.services()).refusesAdvising(serviceAddAdvice).keepsData()
		ms[:1].etcdctlHere(t, r.quotedCommand("etcdctl member add")...)
		o.appliesAndServes(ms)
	})
}

func TestServiceAdviceWhenAllDataIsLost(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 2), onThisMachine(t)
	o.configure(ms.services()).apply().changed()
	put(t, ms.client(t), "/kept", "yes")
	snapshot := filepath.Join(t.TempDir(), "etcd.db")
	o.save(snapshot).exits(0)
	loseAll := func() {
		o.configure(ms.servicesStopping(0, 1)).apply().changed()
		o.loseDataOf(ms...)
		o.configure(ms.services())
	}

	loseAll()
	r := o.refusesAdvising(serviceRestoreAdvice)
	for _, m := range ms {
		etcdutlHere(t, rig.V37, snapshot, r.quotedCommand("etcdutl snapshot restore FILE --name="+m.name)...)
	}
	o.appliesAndServes(ms)

	loseAll()
	// Files that have one member cannot show that all is lost. The manual's last remedy works from them too.
	o.configure(ms.service(0)).refusesAdvising(serviceOthersAdvice).keepsData()
	o.plan("--recreate-empty", ms[0].name).changed()
	o.configure(ms.services()).refusesAdvising(serviceRestoreAdvice).says("--recreate-empty "+ms[0].name, "--recreate-empty "+ms[1].name)
	o.apply("--recreate-empty", ms[0].name, "--recreate-empty", ms[1].name).changed()
	ms.serve(t, "/kept", absent)
}

func TestServiceAdviceWhenTheDatabaseIsDeleted(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 1), onThisMachine(t)
	o.configure(ms.services()).apply().changed()
	put(t, ms.client(t), "/kept", "yes")
	data, snapshot := filepath.Join(o.root, ms[0].dataDir()), filepath.Join(t.TempDir(), "etcd.db")

	must(t, os.Remove(filepath.Join(data, "member/snap/db")))
	r := o.apply().exits(0).advises(advice.Words("take a snapshot now with `etcdform snapshot save"))
	save := withFile(r.quotedCommand("etcdform snapshot save"), snapshot)
	o.run(strings.Join(save[:2], " "), save[2:]...).exits(0)

	killUnder(t, o.root)
	r = o.refusesAdvising(serviceRestoreAdvice)
	must(t, os.Rename(data, data+".left"))
	etcdutlHere(t, rig.V37, snapshot, r.quotedCommand("etcdutl snapshot restore")...)
	o.appliesAndServes(ms)
}
