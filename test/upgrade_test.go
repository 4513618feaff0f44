package test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

func release(mirror *rig.Mirror, version string) string {
	return block("etcd_installation", "default", set("version", version), set("mirror", mirror.URL))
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
	at(rig.V36).refuses(`3\.5`)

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
	o.configure(release(mirror, rig.V36), ms.services()).refuses(`3\.5\.(26|32)`)

	// The step that the refusal names is allowed.
	o.configure(release(mirror, rig.V35), ms.services()).apply().changed()
	ms.run(t, rig.V35)
}

func TestUpgradeWithV2Data(t *testing.T) {
	t.Parallel()
	mirror, ms, o := rig.NewMirror(t), freeMembers(t, 1), onThisMachine(t)
	o.configure(release(mirror, rig.V35), ms.services("enable_v2 = true")).apply().changed()
	response, err := http.Post(ms[0].clientURL()+"/v2/keys/queue", "application/x-www-form-urlencoded", strings.NewReader("value=old"))
	must(t, err)
	defer response.Body.Close()
	equal(t, "status of the v2 write", response.StatusCode, http.StatusCreated)

	o.configure(release(mirror, rig.V36), ms.services()).refuses(`\bv2`)
}

func TestUpgradeFrom34WithAuth(t *testing.T) {
	t.Parallel()
	rig.Etcd(t, rig.V34) // skips where there is none
	mirror, ms, o := rig.NewMirror(t), freeMembers(t, 3), onThisMachine(t)
	o.configure(release(mirror, rig.V34), ms.services()).apply().changed()
	enableAuth(t, ms.client(t))

	// With a login, the refusal cannot be for the want of one.
	o.configure(release(mirror, rig.V35), ms.services(asRoot)).refuses("auth", `3\.5`)
}
