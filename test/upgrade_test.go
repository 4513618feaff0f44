package test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func release(mirror *rig.Mirror, version string) string {
	return block("etcd_installation", "default", fromMirror(mirror, version))
}

func TestUpgradeThroughEveryMinor(t *testing.T) {
	t.Parallel()
	rig.Etcd(t, rig.V34) // skips where there is none
	lab := rig.NewLab(t, 1)
	ms := membersOn(lab.Hosts[0], 3)
	o := onHost(t, lab.Hosts[0], "root")
	at := func(version string) *operator { return o.configure(release(lab.Mirror(), version), ms.services()) }

	at(rig.V34).apply().changed()
	ids := memberIDs(t, ms.client(t))
	at(rig.V36).refusesAdvising(advice.Words("which skips a minor version: upgrade every member to")).says(`to 3\.5 first`)

	w := startWriter(t, ms.client(t))
	for _, version := range []string{rig.V35, rig.V36, rig.V37} {
		at(version).apply().changed(ms[0].address(), ms[1].address(), ms[2].address())
		ms.run(t, version)
	}
	w.finish()
	equal(t, "members", memberIDs(t, ms.client(t)), ids)
	o.converged()

	at(rig.V36).refuses("downgrade|lower|older")
}

func TestUpgradeFromAnOldPatch(t *testing.T) {
	t.Parallel()
	mirror, ms, o := rig.NewMirror(t), freeMembers(t, 1), onThisMachine(t)
	o.configure(release(mirror, rig.V35Old), ms.services()).apply().changed()
	put(t, ms.client(t), "/kept", "yes")
	at := func(version string) *operator { return o.configure(release(mirror, version), ms.services()) }
	at(rig.V36).refusesAdvising(advice.Words("while a member runs")).says(`to 3\.5\.32 or a later 3\.5 first`)
	at(rig.V35).appliesAndServes(ms)
	snapshot := filepath.Join(t.TempDir(), "etcd.db")
	o.save(snapshot).exits(0)
	at(rig.V36).appliesAndServes(ms)
	ms.run(t, rig.V36)

	// Both ways out of a downgrade: an older release of the same minor, and the snapshot.
	at(rig.V35).refusesAdvising(advice.Words("release, or restore a snapshot from before the upgrade"))
	at(rig.V36Old).appliesAndServes(ms)
	o.destroy("--delete-data").changed()
	m := ms[0]
	etcdutlHere(t, rig.V35, snapshot, "snapshot", "restore", "FILE", "--name", m.name, "--data-dir", filepath.Join(o.root, m.dataDir()),
		"--initial-cluster", m.name+"="+m.peerURL(), "--initial-advertise-peer-urls", m.peerURL())
	at(rig.V35).appliesAndServes(ms)
	ms.run(t, rig.V35)
}

func TestUpgradeWithV2Data(t *testing.T) {
	t.Parallel()
	mirror, ms, o := rig.NewMirror(t), freeMembers(t, 1), onThisMachine(t)
	o.configure(release(mirror, rig.V35), ms.services("enable_v2 = true")).apply().changed()
	response, err := plainHTTP.Post(ms[0].clientURL()+"/v2/keys/queue", "application/x-www-form-urlencoded", strings.NewReader("value=old"))
	must(t, err)
	defer response.Body.Close()
	equal(t, "status of the v2 write", response.StatusCode, http.StatusCreated)

	put(t, ms.client(t), "/kept", "yes")
	o.configure(release(mirror, rig.V36), ms.services()).refusesAdvising(advice.Words("move or delete the v2 keys, turn enable_v2 off"))

	request, err := http.NewRequestWithContext(t.Context(), http.MethodDelete, ms[0].clientURL()+"/v2/keys/queue?recursive=true", nil)
	must(t, err)
	deletion, err := plainHTTP.Do(request)
	must(t, err)
	defer deletion.Body.Close()
	equal(t, "status of the v2 delete", deletion.StatusCode, http.StatusOK)
	o.configure(release(mirror, rig.V35), ms.services("snapshot_count = 1")).apply().changed()
	o.configure(release(mirror, rig.V36), ms.services()).appliesAndServes(ms)
	ms.run(t, rig.V36)
}

func TestUpgradeFrom34WithAuth(t *testing.T) {
	t.Parallel()
	rig.Etcd(t, rig.V34) // skips where there is none
	mirror, ms, o := rig.NewMirror(t), freeMembers(t, 3), onThisMachine(t)
	o.configure(release(mirror, rig.V34), ms.services()).apply().changed()
	put(t, ms.client(t), "/kept", "yes")
	enableAuth(t, ms.client(t))

	// With a login, the refusal cannot be for the want of one.
	o.configure(release(mirror, rig.V35), ms.services(asRoot)).refusesAdvising(advice.Words("turn auth off, upgrade, and turn it on again"))

	auth := func(enabled string) string {
		return block("etcd_auth", "main", ms[0].via(), withRoot, "enabled = "+enabled)
	}
	o.configure(release(mirror, rig.V34), ms.services(), auth("false")).apply().changed(mainAuth)
	o.configure(release(mirror, rig.V35), ms.services(), auth("false")).apply().changed(ms[0].address())
	o.configure(release(mirror, rig.V35), ms.services(), auth("true")).apply().changed(mainAuth)
	deniesAnonymous(t, ms.client(t))
	equal(t, "/kept", get(t, ms.clientAs(t, "root", rootPassword), "/kept"), "yes")
}
