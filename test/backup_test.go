package test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

const (
	backupAddress = "etcd_backup.often"
	// backupDirectory has what a shell, a unit or a Docker mount might read as syntax.
	backupDirectory = `/srv/it's "a", b: $HOME %n \ *`
	inBackups       = `cd '/srv/it'\''s "a", b: $HOME %n \ *'; `
	// rarely keeps the timer out of the way of the runs that a test starts.
	rarely = "2099-01-01"
)

func backupBlock(schedule string) string {
	return block("etcd_backup", "often", inCluster, set("schedule", schedule), set("directory", backupDirectory), "keep = 2")
}

func (m member) backupUnit() string { return "etcdform-backup-often." + m.name }

func (m member) backups() []string {
	return strings.Fields(m.host.Sh(inBackups + `ls | grep -x 'main+often+` + m.name + `+[0-9TZ]*\.db' || true`))
}

// backUp runs the backup once, and returns the newest snapshot's name.
func (m member) backUp(t *testing.T) string {
	t.Helper()
	if _, err := m.host.Try("systemctl start " + m.backupUnit() + ".service"); err != nil {
		t.Fatal(err, m.host.Sh("journalctl -n 30 -u "+m.backupUnit()+".service"))
	}
	names := m.backups()
	return names[len(names)-1]
}

func (m member) backupVersion(t *testing.T, name string) string {
	t.Helper()
	var about struct {
		Format  int
		Version string `json:"etcd_version"`
		Cluster string
		Time    time.Time
	}
	must(t, json.Unmarshal(m.host.ReadFile(backupDirectory+"/"+name+".json"), &about))
	must(t, unless(about.Format == 1 && about.Cluster == "main" && time.Since(about.Time) < time.Hour, "described as %+v", about))
	return about.Version
}

func TestBackup(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1, rig.WithDocker)
	h := lab.Hosts[0]
	root, repo := onHost(t, h, "root"), h.Registry().Repo()
	both := membersOn(h, 2)
	ms, m := both[:1], both[0]
	mirror := set("mirror", lab.Mirror().URL)
	cluster := func(version string, more ...string) string {
		return block("etcd_cluster", "main", append(more, set("version", version), block("member", m.name))...)
	}
	listing := func() string { return h.Sh(inBackups + "ls -A") }
	timer, service := m.backupUnit()+".timer", m.backupUnit()+".service"

	step(t, "bad input changes nothing", func(t *testing.T) {
		o := root.in(t)
		o.configure(cluster(rig.V36Old, mirror), backupBlock("now and then")).refuses("does not accept the schedule")
		o.configure(cluster(rig.V36Old, mirror), backupBlock("daily\nUnit=other.service")).refuses("OnCalendar")
		o.configure(cluster(rig.V36Old, mirror, `service_manager = "process"`), backupBlock("daily")).refuses("systemd or Docker")
		o.configure(cluster(rig.V36Old, mirror), block("etcd_backup", "often", inCluster, set("directory", m.dataDir()+"/backups")))
		// The next step gives them one.
		o.apply().exits(1).advises(advice.Words("give the snapshots a directory of their own"))
	})
	step(t, "the timer fires with auth on", func(t *testing.T) {
		o := root.in(t).configure(cluster(rig.V36Old, mirror), backupBlock(rarely))
		o.plan().changed(mainCluster, backupAddress)
		o.apply().changed(mainCluster, backupAddress)
		o.converged()
		o.run("status").exits(0).says("no snapshot found")
		c := ms.secureClient(t)
		put(t, c, "/kept", "yes")
		enableAuth(t, c)
		o.configure(cluster(rig.V36Old, mirror), backupBlock("*:*:0/3")).apply().changed(backupAddress)
		rig.Eventually(t, patience, "the timer fires", func() error { return unless(len(m.backups()) > 0, "no snapshot") })
		o.configure(cluster(rig.V36Old, mirror), backupBlock(rarely)).apply().changed(backupAddress)
		name := m.backUp(t)
		equal(t, "version", m.backupVersion(t, name), rig.V36Old)
		equal(t, "modes", h.Sh(inBackups+"stat -c %a . "+name+" /etc/etcdform-backup/main/*/client.key | xargs"), "700 600 600")
		o.run("status").exits(0).says(`the newest is \d+ s old`)
	})
	step(t, "it follows an upgrade, and prunes only its own", func(t *testing.T) {
		root.in(t).configure(cluster(rig.V36, mirror), backupBlock(rarely)).apply("--target", mainCluster).changed(mainCluster)
		foreign := "mine.db main+other+etcd0+20200101T000000Z.db main+often+etcd0+20200101T000000Z.db.copy"
		h.Sh(inBackups + "touch main+often+etcd0+20200101T000000Z.db " + foreign)
		equal(t, "version", m.backupVersion(t, m.backUp(t)), rig.V36)
		equal(t, "snapshots", len(m.backups()), 2)
		h.Sh(inBackups + "ls " + foreign)
	})
	step(t, "an alarm keeps the good snapshots", func(t *testing.T) {
		o, good := root.in(t), m.backups()
		raiseCorruptAlarm(t, ms.secureClient(t))
		_, err := h.Try("systemctl start " + service)
		equal(t, "snapshots", m.backups(), good)
		must(t, unless(err != nil, "a backup under the alarm passed for a good one"))
		h.Sh(inBackups + "test -s main+often+etcd0+suspect.db")
		o.run("status").advises(advice.Words("the last run failed: see journalctl"))
		awaitScript(t, h, "the journal to give the cause", "journalctl -u "+service+" | grep 'CORRUPT alarm is raised.*no older one was pruned'")
		call(t, func(ctx context.Context) (*clientv3.AlarmResponse, error) {
			return ms.secureClient(t).AlarmDisarm(ctx, &clientv3.AlarmMember{Alarm: pb.AlarmType_CORRUPT})
		})
		newest := m.backUp(t)
		equal(t, "snapshots", m.backups(), []string{good[1], newest})
		o.run("status").exits(0).hides("the last run failed")
	})
	step(t, "drift is repaired", func(t *testing.T) {
		h.Sh("systemctl disable --now " + timer + "; rm /etc/etcdform-backup/main/*/client.key; echo Nice=1 >>/etc/systemd/system/" + service)
		o := root.in(t)
		o.run("status").advises(advice.Words("its timer does not run: etcdform apply starts it"))
		o.apply().changed(backupAddress)
		o.converged()
		h.Sh("systemctl is-active " + timer + " && systemctl is-enabled " + timer)
		m.backUp(t)
	})
	step(t, "a backup that fails prunes nothing", func(t *testing.T) {
		h.Sh(inBackups + "touch main+often+etcd0+20200101T000000Z.db")
		before := listing()
		// The second member leaves the first without a quorum when it stops.
		two := block("member", both[1].name, "client_port = 3379", "peer_port = 3380")
		o := root.in(t).configure(cluster(rig.V36, mirror, two), backupBlock(rarely))
		o.apply().changed(mainCluster, backupAddress)
		h.Sh("systemctl stop " + both[1].unit())
		_, err := h.Try("systemctl start " + service)
		must(t, unless(err != nil, "a member without a quorum was backed up"))
		equal(t, "files", listing(), before)
		h.Sh("systemctl start " + both[1].unit())
		o.run("status").says("the last run failed")
	})
	step(t, "a member that leaves loses its timer", func(t *testing.T) {
		root.in(t).configure(cluster(rig.V36, mirror), backupBlock(rarely)).apply().changed(mainCluster, backupAddress)
		equal(t, "units", h.Sh("cd /etc/systemd/system; echo etcdform-backup*"), service+" "+timer)
	})
	step(t, "destroy keeps snapshots, and they restore", func(t *testing.T) {
		name := m.backUp(t)
		before := listing()
		o := root.in(t)
		o.destroy("--delete-data").changed(backupAddress)
		equal(t, "files", listing(), before)
		equal(t, "leftovers", h.Sh("find /etc /var/lib/systemd -name '*etcdform-backup*'"), "")
		o.restore(backupDirectory + "/" + name).exits(0)
		equal(t, "restored key", get(t, ms.secureClient(t), "/kept"), "yes")
		o.apply().changed(backupAddress)
		m.backUp(t)
		o.destroy("--delete-data").changed(backupAddress)
	})
	step(t, "an etcd of one's own", func(t *testing.T) {
		h.Install(filepath.Join(rig.Etcd(t, rig.V36), "etcd"), "/srv/own/etcd")
		o := root.in(t).configure(block("etcd_cluster", "main", set("etcd_bin", "/srv/own/etcd"), block("member", m.name)), backupBlock(rarely))
		o.apply().exits(1).advises(advice.Words("beside etcd_bin: install it"))
		h.Install(filepath.Join(rig.Etcd(t, rig.V36), "etcdctl"), "/srv/own/etcdctl")
		o.apply().changed(mainCluster, backupAddress)
		m.backUp(t)

		// A backup that cannot tell whether there is an alarm prunes nothing either.
		good := m.backups()
		h.Sh("mv /srv/own/etcdctl /srv/own/real")
		h.WriteFile("/srv/own/etcdctl", []byte("#!/bin/sh\ncase \"$*\" in *alarm*) exit 1 ;; esac\nexec /srv/own/real \"$@\"\n"), 0o755)
		h.Sh(inBackups + "rm -f *suspect.db; ! systemctl start " + service + " && test -s main+often+etcd0+suspect.db")
		equal(t, "snapshots", m.backups(), good)
		o.destroy("--delete-data").changed(backupAddress)
	})
	step(t, "Docker with TLS", func(t *testing.T) {
		o := root.in(t).configure(cluster(rig.V36, set("repo", repo), `service_manager = "docker"`), backupBlock(rarely))
		o.apply().changed(mainCluster, backupAddress)
		enableAuth(t, ms.secureClient(t))
		equal(t, "version", m.backupVersion(t, m.backUp(t)), rig.V36)
		o.converged()
		o.destroy("--delete-data").changed(backupAddress)
	})
	for name, how := range map[string]string{"systemd": mirror, "docker": set("repo", repo)} {
		step(t, "a password under "+name, func(t *testing.T) {
			o := root.in(t).configure(cluster(rig.V36, how, set("service_manager", name), asRoot, tlsBlock("enabled = false")), backupBlock(rarely))
			o.apply().changed(mainCluster, backupAddress).hides(rootPassword)
			enableAuth(t, ms.client(t))
			m.backUp(t)
			shown := h.Sh("journalctl -u " + service + "; systemctl cat " + service + "; cat /etc/etcdform-backup/main/*/backup.sh")
			must(t, unless(!strings.Contains(shown, rootPassword), "the password is in:\n%s", shown))
			o.destroy("--delete-data").changed(backupAddress)
		})
	}
}
