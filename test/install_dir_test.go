package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func TestInstallDirOnAHost(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	h := lab.Hosts[0]
	o, ms, release := overSSH(t, lab, "ops"), membersOn(h, 3), fromMirror(lab.Mirror(), rig.V36)
	installation := func(attributes ...string) *operator {
		return o.configure(hostBlock(h), block("etcd_installation", "default", append(attributes, on(h), release)...))
	}
	remount := func(dir, options string) {
		h.Sh("mountpoint -q " + dir + " || mount --bind " + dir + " " + dir + "; mount -o remount,bind," + options + " " + dir)
	}
	const (
		noExec   = advice.Words("Set install_dir to a directory on a filesystem without noexec")
		readOnly = advice.Words("Set install_dir to a directory on a writable filesystem")
		noLinks  = advice.Words("Set bin_dir to a directory on a writable filesystem")
	)

	h.Sh("touch /srv/file; mkdir -p /mnt/disk; echo 'tmpfs /mnt/disk tmpfs defaults 0 0' >>/etc/fstab")
	o.leavesAlone(func() {
		remount("/opt", "ro")
		installation().plan().exits(1).advises(readOnly).says("/opt is mounted read-only")
		remount("/opt", "rw,noexec")
		remount("/usr/local", "ro")
		installation().plan().exits(1).advises(noExec).advises(noLinks).says("/opt is mounted noexec", "/usr/local is mounted read-only")
		o.configure(hostBlock(h), ms.cluster(release)).plan().exits(1).advises(noExec).advises(noLinks)
		installation(set("install_dir", "/srv/file/etcd")).plan().exits(1).advises(advice.Words("is a file. Set install_dir to a directory"))
	})

	step(t, "a disk that is not mounted", func(t *testing.T) {
		installation(set("install_dir", "/mnt/disk/lib/etcd"), set("bin_dir", "/srv/links"))
		o.in(t).plan().exits(1).advises(advice.Words("and would hide the programs once it is")).says("mount /mnt/disk")
		h.Sh("mount -o size=1m /mnt/disk")
		o.in(t).plan().exits(1).says("no space left for /mnt/disk/lib/etcd")
		h.Sh("mount -o remount,size=200m /mnt/disk")
		o.in(t).apply().changed()
		h.Sh("/srv/links/etcdctl version")
		o.in(t).configure(hostBlock(h)).prune().exits(0)
		equal(t, "left by --prune", h.Sh("find /mnt/disk /srv/links -mindepth 1"), "")
	})

	step(t, "etcd_bin on a noexec mount", func(t *testing.T) {
		h.Install(filepath.Join(rig.Etcd(t, rig.V36), "etcd"), "/opt/etcd")
		o.in(t).configure(hostBlock(h), ms[:1].services(on(h), set("etcd_bin", "/opt/etcd"))).plan().exits(1).
			advises(advice.Words("Move the program to a filesystem without noexec"))
		h.Sh("mv /opt/etcd /srv/etcd")
		o.in(t).configure(hostBlock(h), ms[:1].services(on(h), set("etcd_bin", "/srv/etcd"))).plan().exits(0)
	})

	// The sandbox hides /home from a member that does not need it.
	const shared = "/home/apps"
	h.Sh("mkdir -p " + shared + "/{3.6.17-0123456789ab,.staging-area}; touch " + shared + "/3.6.17-0123456789ab/app; chmod 2775 " + shared)
	theirs := func() string { return h.Sh("find " + shared + " -printf '%p %m %u\n' | sort") }
	before := theirs()
	cluster := func(o *operator, installDir string, lines ...string) *operator {
		return o.configure(hostBlock(h), ms.cluster(append(lines, release, set("bin_dir", "/srv/links"), set("install_dir", installDir))...))
	}
	runFrom := func(t *testing.T, dir string) {
		t.Helper()
		for _, m := range ms {
			equal(t, m.name+" runs from", filepath.Dir(filepath.Dir(m.proc("cmdline")[0])), dir)
		}
		equal(t, "the link leads to", filepath.Dir(filepath.Dir(h.Sh("readlink -e /srv/links/etcdctl"))), dir)
	}
	cluster(o, shared).apply().changed(mainCluster)
	runFrom(t, shared)
	intact := ms.rememberCluster(t)

	step(t, "a move", func(t *testing.T) {
		o := o.in(t)
		cluster(o, "/srv/new/etcd").apply().changed(mainCluster).says("etcd is removed from " + shared)
		runFrom(t, "/srv/new/etcd")
		intact(t)
		equal(t, "the former install_dir", theirs(), before)
		o.converged()
	})

	step(t, "a move with restarts by hand", func(t *testing.T) {
		o := cluster(o.in(t), "/srv/last", "auto_restart = false")
		o.apply().exits(0)
		for _, m := range ms {
			h.Sh("test -e /srv/new/etcd/*/etcd; systemctl restart " + m.unit())
		}
		o.apply().changed(mainCluster)
		runFrom(t, "/srv/last")
		h.Sh("test ! -e /srv/new")
		o.plan().unchanged()
	})

	remount("/srv/links", "ro")
	o.leavesAlone(func() { o.destroy().exits(1).says("cannot remove etcd from /srv/links", "mounted read-only") })
	remount("/srv/links", "rw")
	o.destroy().exits(0)
	equal(t, "left by destroy", h.Sh("ls -A /srv/links /opt | grep -v : | xargs; test ! -e /srv/last"), "")
}

// installedUnder lists the directories under the operator's root that hold an etcd, without their last element.
func installedUnder(o *operator) string {
	o.t.Helper()
	var dirs []string
	must(o.t, filepath.WalkDir(o.root, func(name string, _ os.DirEntry, err error) error {
		if filepath.Base(name) == "manifest.json" {
			dirs = append(dirs, strings.TrimPrefix(filepath.Dir(filepath.Dir(name)), o.root))
		}
		return err
	}))
	return strings.Join(dirs, " ")
}

func TestInstallDirChanges(t *testing.T) {
	t.Parallel()
	o, ms := onThisMachine(t), freeMembers(t, 1)
	archive, _ := rig.Archive(t, rig.V36)
	installation := func(attributes ...string) string {
		return block("etcd_installation", "default", append(attributes, set("source", archive))...)
	}
	appliesTo := func(dirs string, blocks ...string) {
		t.Helper()
		o.configure(blocks...).apply().exits(0)
		equal(t, "install directories", installedUnder(o), dirs)
		o.plan().unchanged()
	}

	o.configure(installation(set("install_dir", "/etc/etcdform/bin"))).plan().exits(1).says("install_dir must be a directory for programs")
	appliesTo("/opt/etcdform/etcd", installation())
	appliesTo("/a", installation(set("install_dir", "/a"), set("bin_dir", "/links")))
	if _, err := os.Lstat(o.root + "/usr/local/bin/etcd"); err == nil {
		t.Error("a link to the removed etcd is left in the former bin_dir")
	}
	appliesTo("/a", installation(set("install_dir", "/a")), ms.services())
	appliesTo("/opt/etcdform/etcd/b", installation(set("install_dir", "/opt/etcdform/etcd/b")), ms.services())

	// With no version, the member keeps its etcd, which is not the built-in one.
	o.configure(ms.services(set("install_dir", "/c"))).prune().exits(0)
	equal(t, "install directories", installedUnder(o), "/c")
	equal(t, "version", liveCluster{operator: o}.statusOf(ms[0]).Version, rig.V36)

	o.configure(ms.services(set("install_dir", "/d"), "auto_restart = false")).apply().exits(0)
	equal(t, "install directories while a restart is pending", installedUnder(o), "/c /d")
	appliesTo("/opt/etcdform/etcd", ms.services())

	o.configure(ms.services(set("install_dir", "/e"), "auto_restart = false")).apply().exits(0)
	o.configure().prune().exits(0)
	equal(t, "install directories after --prune", installedUnder(o), "")
}

func TestInstallDirMoveKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	c, ms := liveCluster{operator: onThisMachine(t)}, freeMembers(t, 3)
	killedEdit{from: ms, to: ms, toLine: set("install_dir", "/moved"), check: func(t *testing.T, c liveCluster) {
		equal(t, "install directories", installedUnder(c.operator), "/moved")
	}}.converges(c)
}
