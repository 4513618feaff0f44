package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

// follow runs the commands under a heading of the recovery page, in the operator's directory.
func (o *operator) follow(heading string) string {
	o.t.Helper()
	page, err := os.ReadFile("../docs/recovery.md")
	must(o.t, err)
	_, section, _ := strings.Cut(string(page), "## "+heading+"\n")
	script := regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(section)[1]
	cmd := o.command("bash", "-ec", `cd "$1"; binary=$2 root=$3; etcdform() { "$binary" "$@" --root "$root"; }`+"\n"+script, "bash", o.dir, o.binary, o.root)
	out, err := cmd.CombinedOutput()
	if err != nil {
		o.t.Fatalf("%s: %v\n%s", heading, err, out)
	}
	return string(out)
}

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

func TestRestoreOntoNewDisks(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 3)
	ms, o := membersAcross(lab.Hosts), overSSH(t, lab, "ops")
	o.configure(hostBlocks(lab.Hosts), ms.cluster(), block("etcd_key", "/declared", inCluster, set("value", "v")))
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
	for _, want := range []string{"gets new ones", "No changes"} {
		if !strings.Contains(strings.Join(strings.Fields(out), " "), want) {
			t.Fatalf("want %q in:\n%s", want, out)
		}
	}
	equal(t, "/kept", o.value("/kept"), "yes")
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

	var before int64
	o.crashing = []string{"snapshot restore", "--file", file, "--yes"}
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

func TestDefragEndsASpaceAlarm(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 3), onThisMachine(t)
	o.configure(ms.cluster("quota_backend_bytes = 4000000", tlsBlock("enabled = false"))).apply().changed(mainCluster)
	c, value := ms.client(t), strings.Repeat("x", 500_000)
	fill := func(key func(int) string) {
		for i := range 200 {
			if _, err := c.Put(t.Context(), key(i), value); err != nil && strings.Contains(err.Error(), "space exceeded") {
				return
			}
		}
		t.Fatal("the quota was never reached")
	}
	fill(func(int) string { return "/one" })
	o.run("status").exits(1).says("NOSPACE")
	o.run("plan").exits(0).says("NOSPACE alarm.*etcdform defrag")

	var leader string
	for _, m := range ms {
		if s, err := c.Status(t.Context(), m.clientURL()); err == nil && s.Leader == s.Header.MemberId {
			leader = m.name
		}
	}
	steps := regexp.MustCompile(`(?s)compact .*: defragment \w+ .*: defragment \w+ .*: defragment ` + leader + ` .*: disarm.* went from [\d.]+ MiB to \d+ KiB`)
	if out := o.follow("A space alarm"); !steps.MatchString(out) {
		t.Fatalf("want compaction, the leader %s last, the disarming, and the sizes:\n%s", leader, out)
	}
	o.run("status").exits(0)
	o.run("plan").exits(0).hides("NOSPACE")
	put(t, c, "/after", "yes")
	equal(t, "size of /one", len(get(t, c, "/one")), len(value))
}
