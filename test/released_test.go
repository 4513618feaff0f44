package test

import (
	"slices"
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

func TestWhatAReleaseLeftStillOpens(t *testing.T) {
	t.Parallel()
	for _, commit := range rig.Releases {
		t.Run(commit, func(t *testing.T) { testWhatAReleaseLeft(t, rig.Released(t, commit)) })
	}
}

func testWhatAReleaseLeft(t *testing.T, release string) {
	lab := rig.NewLab(t, 1, rig.WithDocker)
	h := lab.Hosts[0]
	all := membersOn(h, 5)
	ms, native, contained := all[:3], all[3:4], all[4:5]
	for i := range ms {
		ms[i].ip = h.Address
	}
	// Each build has its own etcd built in, so the version is named.
	etcd := fromMirror(lab.Mirror(), rig.V36)
	files := func(settings ...string) string {
		return hostBlocks(lab.Hosts) + ms.cluster(append(settings, etcd, cheapHashes)...) + backupBlock(rarely) +
			authBlocks(inCluster, withPassword, withRoot) + block("etcd_key", "/declared", inCluster, set("value", "yes")) +
			native.services(append(settings, on(h), etcd)...) +
			contained.containers(append(settings, on(h), image(lab.Registry().Repo(), rig.V36))...)
	}
	o := overSSH(t, lab, "ops")
	old := *o
	old.binary, old.isReleased = release, true

	old.configure(files(), block("etcd_key", "/orphan", inCluster, set("value", "yes"))).apply().changed()
	kept := []func(*testing.T){ms.rememberCluster(t), native.remember(t), contained.remember(t)}
	saved, timed := o.dir+"/saved.db", o.dir+"/timed.db"
	old.run("snapshot save", "--cluster", "main", "--file", saved).exits(0)
	name := backupDirectory + "/" + ms[0].backUp(t)
	o.put(timed, h.ReadFile(name))
	o.put(timed+".json", h.ReadFile(name+".json"))

	processes := func() []string { return []string{h.Sh(processesScript), containersOn(h)} }
	intact := func(t *testing.T) {
		t.Helper()
		for _, check := range kept {
			check(t)
		}
		c := ms.secureClient(t)
		equal(t, "/declared", get(t, c, "/declared"), "yes")
		equal(t, "the user logs in", logsIn(t, c, "app", appPassword), true)
	}

	step(t, "nothing restarts", func(t *testing.T) {
		o, before := o.in(t), processes()
		o.run("status").exits(0).says(`the newest is \d+ \w+ old`)
		for _, r := range o.apply().exits(0).document().Resources {
			// The backup's script may be newer.
			if r.Status != "unchanged" && (r.Address != backupAddress || r.Status != "changed") {
				t.Errorf("%s is %s: %v", r.Address, r.Status, r.Changes)
			}
		}
		equal(t, "processes and containers", processes(), before)
		o.converged()
		intact(t)
	})

	step(t, "the backup goes on", func(t *testing.T) {
		h.Sh(inBackups + "rm main+often+" + ms[0].name + "+*")
		equal(t, "version of a new snapshot", ms[0].backupVersion(t, ms[0].backUp(t)), rig.V36)
	})

	step(t, "the record opens", func(t *testing.T) {
		o := o.in(t).configure(files())
		o.run("plan").exits(0).says(`etcd_key\["/orphan"\].*--prune`)
		o.prune().changed(`etcd_key["/orphan"]`)
		equal(t, "/orphan", get(t, ms.secureClient(t), "/orphan"), absent)
	})

	step(t, "every member rolls", func(t *testing.T) {
		o := o.in(t).configure(files("max_txn_ops = 200"))
		o.apply().changed(mainCluster, native[0].address(), dockerManager+"."+contained[0].name)
		for _, m := range slices.Concat(ms, native) {
			m.startedWith(t, "cmdline", "--max-txn-ops=200")
		}
		h.Sh("docker top " + contained[0].container() + " | grep -e --max-txn-ops=200")
		intact(t)
	})

	for _, snapshot := range []struct{ by, file string }{{"snapshot save", saved}, {"the timer", timed}} {
		step(t, "what "+snapshot.by+" wrote restores", func(t *testing.T) {
			put(t, ms.secureClient(t), "/kept", "overwritten")
			o.in(t).run("snapshot restore", "--cluster", "main", "--file", snapshot.file, "--yes").exits(0)
			for i := range ms {
				equal(t, "/kept through "+ms[i].name, get(t, ms[i:i+1].secureClient(t), "/kept"), "yes")
			}
			equal(t, "the user logs in", logsIn(t, ms.secureClient(t), "app", appPassword), true)
		})
	}
	o.apply().exits(0)
}
