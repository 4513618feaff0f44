package test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// supplyCertificates puts a CA, and a certificate with its key, in dir. All can read them.
func (c checkedHost) supplyCertificates(dir string) (attributes string) {
	ca := selfSigned(c.t)
	own := ca.issue(c.t, leaf("root", c.h.Address, "127.0.0.1"))
	for name, content := range map[string][]byte{"ca.crt": ca.cert, "etcd.crt": own.cert, "etcd.key": own.key} {
		c.file(dir+"/"+name, string(content))
	}
	return strings.Join([]string{set("trusted_ca_file", dir+"/ca.crt"), set("cert_file", dir+"/etcd.crt"), set("key_file", dir+"/etcd.key")}, "\n")
}

// granted runs the command that plan gives for a right that the member lacks, and checks that plan then passes.
func (c checkedHost) granted(o *operator, patterns ...string) {
	c.t.Helper()
	equal(c.t, "a command was given", o.planRefuses(grantAdvice, patterns...).runAsTold(c.lab.Hosts), true)
	o.planPasses()
}

func TestPlanChecksRights(t *testing.T) {
	t.Parallel()
	c := newCheckedHost(t)
	supplied := c.supplyCertificates("/srv/tls")
	const key = "/srv/tls/etcd.key"
	keeper := set("run_user", "keeper")
	c.sh("useradd --system keeper; groupadd certs")

	c.step("a key of root's, and a user who does not exist yet", func(t *testing.T, c checkedHost) {
		c.sh("chmod 600 " + key)
		c.granted(c.asCluster(supplied), "the user etcd cannot read key_file "+key+": .* mode 0600")
		equal(t, "the key", c.sh("stat -c '%U %a' "+key), "etcd 600")
	})

	c.step("groups", func(_ *testing.T, c checkedHost) {
		c.sh("chown root:certs " + key + "; chmod 640 " + key)
		c.asService(supplied, keeper).planRefuses(grantAdvice, "keeper cannot read key_file")
		c.asService(supplied, keeper, `unit_options = { SupplementaryGroups = "certs" }`).planPasses()
		c.asService(supplied, keeper, `unit_options = { Group = "cert" }`).planRefuses(advice.Words("create the group, or correct its name"))
		c.asService(supplied, keeper, `unit_options = { Group = "certs" }`).planPasses()
		c.until("gpasswd -a keeper certs", "gpasswd -d keeper certs")
		c.asService(supplied, keeper).planPasses()
		// A plain process has only the user's primary group.
		c.asService(supplied, keeper, set("service_manager", "process")).planRefuses(grantAdvice, "keeper cannot read key_file")
	})

	c.step("ACLs", func(_ *testing.T, c checkedHost) {
		c.sh("chown root: " + key + "; chmod 644 " + key)
		c.setACL(key, "keeper", 0)
		c.asCluster(supplied, keeper).planRefuses(grantAdvice, "an ACL that denies it", "setfacl -m u:keeper:r "+key)
		c.sh("chmod 600 " + key)
		c.setACL(key, "keeper", 4)
		c.planPasses()
	})

	c.step("root in the sandbox", func(_ *testing.T, c checkedHost) {
		theirs := c.supplyCertificates("/srv/theirs")
		c.sh("chown guest /srv/theirs/etcd.key; chmod 600 /srv/theirs/etcd.key")
		root := set("run_user", "root")
		c.asService(theirs, root, set("service_manager", "process")).planPasses()
		c.sh("chgrp guest /srv/theirs/etcd.key")
		c.granted(c.asService(theirs, root), "root, which has no special rights")
	})

	c.step("a directory behind a link", func(_ *testing.T, c checkedHost) {
		linked := strings.ReplaceAll(c.supplyCertificates("/root/tls"), "/root/tls", "/srv/linked")
		c.sh("ln -s ../root/tls /srv/linked")
		c.granted(c.asCluster(linked), "cannot enter /root, on the way to cert_file /srv/linked/etcd.crt")
		hidden := advice.Words("change that directive, or use a path outside")
		c.asCluster(linked, `unit_options = { ProtectHome = "yes" }`).planRefuses(hidden, "ProtectHome=yes in unit_options")
		const dropIn = "/etc/systemd/system/service.d/hardening.conf"
		c.file(dropIn, "[Service]\nInaccessiblePaths=-/root/tls\n")
		c.asCluster(linked).planRefuses(hidden, dropIn)
		c.sh("rm " + dropIn)
		c.asCluster(set("data_dir", "/var/tmp/etcd"), `unit_options = { PrivateTmp = "yes" }`).planRefuses(hidden, "outside /var/tmp")
		c.asCluster(linked, set("data_dir", "/var/tmp/etcd")).planPasses()
	})

	c.step("what the unit may cure as it starts", func(_ *testing.T, c checkedHost) {
		c.asService(supplied, `unit_options = { ExecStartPre = "+/bin/chown etcd `+key+`" }`).planWarns("unless ExecStartPre in unit_options")
	})

	c.step("a host without setpriv", func(_ *testing.T, c checkedHost) {
		c.until("printf '#!/bin/sh\\nexit 127\\n' >/usr/local/bin/setpriv; chmod +x /usr/local/bin/setpriv", "rm /usr/local/bin/setpriv")
		c.asService(supplied).planWarns("etcd cannot read key_file")
	})

	c.h.Install(filepath.Join(rig.Etcd(t, rig.V36), "etcd"), "/srv/bin/etcd")
	var all []string
	for _, p := range []struct{ setting, path, fault, says string }{
		{"etcd_bin", "/srv/bin/etcd", "chmod 700 /srv/bin/etcd", "cannot execute the program"},
		{"data_dir", "/srv/a/data", "mkdir -m 700 /srv/a", "cannot enter /srv/a, on the way to the data directory"},
		{"wal_dir", "/srv/b/wal", "mkdir -m 750 /srv/b", "cannot enter /srv/b, on the way to wal_dir"},
		{"config_file", "/srv/c/etcd.yml", "mkdir -m 700 /srv/c", "cannot enter /srv/c, on the way to config_file"},
		{"log_outputs", "/var/log/etcd.log", "touch /var/log/etcd.log", "cannot write the log file"},
	} {
		all = append(all, set(p.setting, p.path))
		c.step(p.setting, func(_ *testing.T, c checkedHost) {
			c.sh(p.fault)
			c.granted(c.asService(set(p.setting, p.path), keeper), p.says)
		})
	}

	c.step("logs and sockets", func(_ *testing.T, c checkedHost) {
		c.asService(set("log_outputs", "/dev/stderr")).planPasses()
		c.asService(set("log_outputs", "/var/log")).planRefuses(advice.Words("is a directory: name a file in it"))
		c.asService(set("log_outputs", "/var/log/new.log"), "enable_log_rotation = true").planWarns("cannot rotate").
			advises(advice.Words("name a file in a new directory, which etcdform creates"))
		c.asService(set("log_outputs", "/var/log/new/etcd.log"), "enable_log_rotation = true").planPasses()
		c.sh("install -d -o keeper /srv/sockets")
		socket := set("listen_metrics_urls", "unix:///srv/sockets/metrics")
		c.asService(socket, keeper).planRefuses(advice.Words("to ReadWritePaths in unit_options"), "add /srv/sockets to")
		c.asService(socket, keeper, `unit_options = { ReadWritePaths = "/srv/sockets" }`).planPasses()
	})

	all = append(all, supplied, keeper)
	c.step("with all that granted, the member serves", func(_ *testing.T, c checkedHost) {
		c.asCluster(all...).apply().changed()
		c.ctl("put", "/kept", "yes").exits(0)
	})

	c.step("no learner is added, and no member stopped, for a start that would fail", func(t *testing.T, c checkedHost) {
		second := member{"second", c.h.Address, 3379, 3380, c.h}
		c.configure(hostBlock(c.h), block("etcd_cluster", "main", quickElections, c.m.block(all...), second.block(supplied, all[0]))).
			refusesAdvising(grantAdvice)
		equal(t, "members", strings.Count(c.ctl("member", "list").exits(0).stdout, "\n"), 1)
		c.asCluster(append(all[:len(all)-1:len(all)-1], set("run_user", "etcd"))...).refusesAdvising(grantAdvice)
	})

	c.step("a database that root has rewritten", func(t *testing.T, c checkedHost) {
		c.sh("systemctl stop " + c.m.unit() + "; chown root: /srv/a/data/member/snap/db")
		c.granted(c.asCluster(all...), "cannot write the data file /srv/a/data/member/snap/db")
		c.apply().changed()
		equal(t, "/kept", c.value("/kept"), "yes")
	})
}

func TestPlanChecksMounts(t *testing.T) {
	t.Parallel()
	c := newCheckedHost(t)
	notMounted, readOnly := advice.Words("If that disk is gone for good, remove it from"), advice.Words("or choose a path on another filesystem")
	runQuoted := func(c checkedHost, r *result, program string) {
		c.sh(program + " " + strings.Join(r.quotedCommand(program+" "), " "))
	}

	c.step("a disk in fstab", func(_ *testing.T, c checkedHost) {
		c.sh(`mkdir /mnt/disk; ln -s /mnt/disk /srv/disk; echo 'tmpfs /mnt/disk/ tmpfs nofail,mode=755 0 0' >>/etc/fstab`)
		c.asService(set("wal_dir", "/mnt/disk/wal")).planRefuses(notMounted, "/mnt/disk, which is in /etc/fstab but is not mounted")
		o := c.asCluster(set("data_dir", "/srv/disk/etcd"))
		runQuoted(c, o.refusesAdvising(notMounted), "mount")
		o.planPasses()
	})

	c.step("a disk without its mount point", func(_ *testing.T, c checkedHost) {
		c.sh(`echo 'tmpfs /mnt/new/disk tmpfs nofail,mode=755 0 0' >>/etc/fstab`)
		runQuoted(c, c.asCluster(set("data_dir", "/mnt/new/disk/etcd")).planRefuses(notMounted), "mkdir")
		c.planPasses()
	})

	c.step("a disk in a mount unit", func(_ *testing.T, c checkedHost) {
		c.file(`/etc/systemd/system/mnt-my\x2ddisk.mount`, "[Mount]\nWhat=tmpfs\nWhere=/mnt/my-disk\nType=tmpfs\nOptions=mode=755,size=100M\n")
		runQuoted(c, c.asService(set("data_dir", "/mnt/my-disk/etcd")).planRefuses(notMounted), "systemctl")
		c.plan().exits(1).says("no space left for /mnt/my-disk/etcd")
		c.asCluster(set("wal_dir", "/mnt/my-disk")).plan().exits(1).says("no space left for /mnt/my-disk/wal")
		c.sh("mount -o remount,size=1G /mnt/my-disk")
		c.planPasses()
	})

	c.step("a link to nowhere", func(_ *testing.T, c checkedHost) {
		c.sh("ln -s /mnt/later /srv/later")
		c.asService(set("data_dir", "/srv/later/etcd")).planRefuses(advice.Words("mount its disk, or create that directory"))
		c.sh("mkdir /mnt/later")
		c.planPasses()
	})

	c.step("read-only", func(_ *testing.T, c checkedHost) {
		c.sh("mount -o remount,ro /mnt/disk")
		c.asService(set("config_file", "/mnt/disk/etcd.yml")).planRefuses(readOnly, "/mnt/disk is mounted read-only")
		c.asService(set("log_outputs", "/mnt/disk/etcd.log")).planRefuses(readOnly)
		runQuoted(c, c.asCluster(set("data_dir", "/mnt/disk/etcd")).planRefuses(readOnly), "mount")
		c.planPasses()
		c.until("mount --bind -o ro /etc /etc", "umount /etc")
		c.asCluster().planRefuses(readOnly, "/etc is mounted read-only")
	})

	c.step("a directory that etcdform may not write", func(t *testing.T, c checkedHost) {
		o := onHost(t, c.h, "ops")
		o.root = "/srv/theirs"
		c.sh("mkdir /srv/theirs")
		o.configure(membersOn(c.h, 1).services()).planRefuses(advice.Words("check the directory's owner and mode"), "/srv/theirs")
		c.sh("chown ops /srv/theirs")
		o.planPasses()
	})

	files := []string{set("data_dir", "/mnt/disk/etcd"), set("wal_dir", "/mnt/disk/etcd/log")}
	c.step("a wal_dir that is an empty mount point", func(_ *testing.T, c checkedHost) {
		c.sh("mkdir -p /mnt/disk/etcd/log; mount -t tmpfs tmpfs /mnt/disk/etcd/log")
		c.asCluster(files...).apply().changed()
		c.ctl("put", "/kept", "yes").exits(0)
	})

	c.step("noexec, after the installation", func(t *testing.T, c checkedHost) {
		c.sh("mount --bind -o noexec /opt /opt")
		c.asCluster(files...).converged()
		changed := append(files[:2:2], "max_txn_ops = 200")
		c.asCluster(changed...).refusesAdvising(advice.Words("set install_dir, or etcd_bin, to a place on another filesystem"))
		files = append(changed, set("install_dir", "/srv/programs"))
		c.asCluster(files...).apply().changed()
	})

	c.step("the disk of a member that exists", func(t *testing.T, c checkedHost) {
		c.sh("systemctl stop " + c.m.unit() + "; mkdir /mnt/away; mount --rbind /mnt/disk /mnt/away; mount --make-rprivate /mnt/away; umount -R /mnt/disk")
		c.asCluster(files...).refusesAdvising(notMounted).says("data_missing")
		c.sh("mount --rbind /mnt/away /mnt/disk")
		c.apply().changed()
		equal(t, "/kept", c.value("/kept"), "yes")
	})
}
