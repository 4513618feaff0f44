package test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func (o *operator) ctl(args ...string) *result {
	o.t.Helper()
	return o.run("ctl", append([]string{"--"}, args...)...)
}

func (o *operator) value(key string) string {
	o.t.Helper()
	return strings.TrimSuffix(o.ctl("get", key, "--print-value-only").exits(0).stdout, "\n")
}

func (o *operator) revision() int64 {
	o.t.Helper()
	found := regexp.MustCompile(`"revision":(\d+)`).FindStringSubmatch(o.ctl("get", "none", "-w", "json").exits(0).stdout)
	n, err := strconv.ParseInt(found[1], 10, 64)
	must(o.t, err)
	return n
}

func (o *operator) restore(file string) *result {
	o.t.Helper()
	return o.run("snapshot restore", "--file", file, "--yes")
}

// raiseCorruptAlarm names no member, like etcd's own checks.
func raiseCorruptAlarm(t *testing.T, c *clientv3.Client) {
	t.Helper()
	call(t, func(ctx context.Context) (*pb.AlarmResponse, error) {
		request := &pb.AlarmRequest{Action: pb.AlarmRequest_ACTIVATE, Alarm: pb.AlarmType_CORRUPT}
		return pb.NewMaintenanceClient(c.ActiveConnection()).Alarm(ctx, request)
	})
}

func TestRestoreOntoNewDisks(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 3)
	ms, o := membersAcross(lab.Hosts), overSSH(t, lab, "ops")
	o.configure(hostBlocks(lab.Hosts), ms.cluster(), block("etcd_key", "/declared", inCluster, set("value", "v")),
		block("etcd_certificate", "app", inCluster, on(lab.Hosts[0]), set("directory", "/srv/app")))
	o.apply().changed(mainCluster)
	for _, command := range []string{"put /kept yes", "role add reader", "user add alice:wonder", "user grant-role alice reader"} {
		o.ctl(strings.Fields(command)...).exits(0)
	}
	o.follow("Save a snapshot")
	info, err := os.Stat(filepath.Join(o.dir, "etcd.db"))
	must(t, err)
	equal(t, "mode of the snapshot", info.Mode().Perm(), 0o600)
	o.ctl("put", "/later", "yes").exits(0)
	before := o.revision()

	for _, h := range lab.Hosts {
		h.Fresh()
	}
	o.apply().exits(1).says("restore")
	out := o.follow("Restore")
	advice.Words("run apply afterwards, which issues the declared client certificates").In(t, out)
	advice.Words("for the rest of your files, and then take a new backup").In(t, out)
	o.converged()
	app := keyPair{lab.Hosts[0].ReadFile("/srv/app/client.crt"), lab.Hosts[0].ReadFile("/srv/app/client.key")}
	equal(t, "/kept", get(t, ms.clientWith(t, ms[0].authority("ca").presenting(t, app)), "/kept"), "yes")
	equal(t, "/later", o.value("/later"), "")
	o.ctl("user", "get", "alice").exits(0).says("reader")
	if after := o.revision(); after <= before {
		t.Fatalf("the revision went from %d to %d", before, after)
	}
	o.ctl("get", "/kept", "--rev", fmt.Sprint(before)).exits(1).says("compacted")
}

func TestRestoreOverALiveCluster(t *testing.T) {
	t.Parallel()
	mirror, ms, o := rig.NewMirror(t), freeMembers(t, 3), onThisMachine(t)
	o.configure(ms.cluster(set("version", rig.V36), set("mirror", mirror.URL), tlsBlock("enabled = false"))).apply().changed(mainCluster)
	o.ctl("put", "/kept", "yes").exits(0)
	file := filepath.Join(o.dir, "etcdctl.db")
	out, err := exec.Command(filepath.Join(rig.Etcd(t, rig.V36), "etcdctl"), "--endpoints", ms[0].clientURL(), "snapshot", "save", file).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	step(t, "a damaged or newer snapshot stops nothing", func(t *testing.T) {
		o := o.in(t)
		content, err := os.ReadFile(file)
		must(t, err)
		content[len(content)/2] ^= 1
		o.put(file+".flipped", content)
		o.put(file+".short", content[:len(content)/2])
		newer := onThisMachine(t)
		newer.configure(freeMembers(t, 1).services()).apply().changed()
		newer.run("snapshot save", "--file", file+".newer").exits(0)
		must(t, os.Remove(file+".newer.json"))
		o.leavesAlone(func() {
			o.restore(file + ".flipped").exits(1).says("checksum")
			o.restore(file + ".short").exits(1).says("checksum")
			o.restore(file + ".newer").exits(1).says(`3\.7, newer`)
			o.run("snapshot restore", "--file", file).exits(1).says("--yes")
		})
	})

	step(t, "an alarm in the snapshot is cleared", func(t *testing.T) {
		o := o.in(t)
		raiseCorruptAlarm(t, ms.client(t))
		o.save(file + ".alarmed").exits(0).says("CORRUPT alarm is raised")
		o.run("snapshot restore", "--file", file+".alarmed").exits(1).says("under the CORRUPT alarm")
		o.restore(file + ".alarmed").exits(0).says("under the CORRUPT alarm")
		equal(t, "alarms", o.ctl("alarm", "list").exits(0).stdout, "")
		o.ctl("put", "/kept", "yes").exits(0)
	})

	o.crashing = []string{"snapshot restore", "--file", file, "--yes"}
	step(t, "apply keeps away from a restore that was cut short", func(t *testing.T) {
		o := o.in(t)
		points, _ := o.crashAt(0)
		o.crashAt(1 + slices.IndexFunc(points, func(point string) bool { return strings.Contains(point, "start the restored cluster") }))
		o.refusesAdvising(advice.Words("run `etcdform snapshot restore` again"))
		o.restore(file).exits(0)
		o.appliesAndServes(ms)
	})

	var before int64
	killedAtSteps(t, o, func(t *testing.T) {
		o.in(t).ctl("put", "/later", "yes").exits(0)
		before = o.in(t).revision()
	}, func(t *testing.T) {
		o := o.in(t)
		o.restore(file).exits(0)
		equal(t, "/kept", o.value("/kept"), "yes")
		equal(t, "/later", o.value("/later"), "")
		if after := o.revision(); after <= before {
			t.Fatalf("the revision went from %d to %d", before, after)
		}
		o.converged()
	})
	aside, err := filepath.Glob(filepath.Join(o.root, "var/lib/etcd/etcd0/member.aside-2*/snap/db"))
	if err != nil || len(aside) == 0 {
		t.Fatalf("no data was set aside: %v", err)
	}
}

func TestRestoreAcrossVersions(t *testing.T) {
	t.Parallel()
	mirror, ms, o := set("mirror", rig.NewMirror(t).URL), freeMembers(t, 1), onThisMachine(t)
	cluster := func(o *operator, version string) *operator {
		return o.configure(ms.cluster(set("version", version), mirror, tlsBlock("enabled = false")))
	}
	o.configure(ms.services(set("version", rig.V35), mirror)).apply().changed()
	o.ctl("put", "/kept", "yes").exits(0)
	old, recent := filepath.Join(o.dir, "3.5.db"), filepath.Join(o.dir, "3.7.db")
	o.save(old).exits(0)

	step(t, "a service", func(t *testing.T) {
		o, m := o.in(t), ms[0]
		o.restore(old).exits(1).advises(advice.Words("describe its members as a cluster, or use etcdutl"))
		o.killLocal(m)
		must(t, os.RemoveAll(o.localData(m)))
		out, err := exec.Command(filepath.Join(rig.Etcd(t, rig.V35), "etcdutl"), "snapshot", "restore", old, "--name", m.name, "--data-dir", o.localData(m),
			"--initial-cluster", m.name+"="+m.peerURL(), "--initial-advertise-peer-urls", m.peerURL()).CombinedOutput()
		must(t, unless(err == nil, "%v\n%s", err, out))
		o.apply().changed()
		ms.serve(t, "/kept", "yes")

		cluster(o, rig.V35).restore(old).exits(0)
		ms.serve(t, "/kept", "yes")
	})
	step(t, "a snapshot that is too old", func(t *testing.T) {
		o := o.in(t)
		cluster(o, rig.V37).restore(old).exits(1).says(`set version to a 3\.5`).advises(advice.Words("release, restore, and then upgrade"))
		cluster(o, rig.V35).restore(old).exits(0)
		cluster(o, rig.V36).apply().changed(mainCluster)
		cluster(o, rig.V37).apply().changed(mainCluster)
		ms.serve(t, "/kept", "yes")
	})
	step(t, "a snapshot that is too new", func(t *testing.T) {
		o := o.in(t)
		o.save(recent).exits(0)
		cluster(o, rig.V36).restore(recent).exits(1).advises(advice.Words("which cannot read it: set version to a")).says(`set version to a 3\.7`)
		cluster(o, rig.V37).restore(recent).exits(0)
		ms.serve(t, "/kept", "yes")
		o.converged()
	})
}

func TestDataCommandsSayWhatTheyNeed(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 2), onThisMachine(t)
	service, cluster := ms[:1], ms[1:].cluster(tlsBlock("enabled = false"))
	file := filepath.Join(o.dir, "etcd.db")

	o.configure(service.services()).ctl("put", "/kept", "yes").exits(1).advises(advice.Words("no member runs: apply starts them"))
	o.apply().changed()
	o.ctl("put", "/kept", "yes").exits(0)

	o.run("ctl", "get", "/kept").exits(1).says("arguments go after --")
	o.run("ctl", "--json", "--", "get", "/kept").exits(1).advises(advice.Words("give etcdctl -w json"))
	var answer struct{ Count int }
	o.ctl("get", "/kept", "-w", "json").exits(0).decode(&answer)
	equal(t, "keys", answer.Count, 1)

	o.run("snapshot save").exits(1).says("name the snapshot with --file")
	o.save(filepath.Join(o.dir, "main.hcl")).exits(1).advises(advice.Words("give --file another name"))
	o.save(file).exits(0)

	o.configure(service.services(), cluster, block("etcd_backup", "nightly", inCluster))
	o.apply().exits(1).advises(advice.Words("remove the etcd_backup block, and run etcdform snapshot save"))
	o.configure(service.services(), cluster).apply().changed(mainCluster)
	o.save(file).exits(1).advises(advice.Words("choose one with --cluster"))
	o.run("snapshot save", "--file", file, "--cluster", "main").exits(0)
	o.run("ctl", "--cluster", service[0].address(), "--", "get", "/kept").exits(0).says("yes")
}
