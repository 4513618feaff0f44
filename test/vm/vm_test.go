package vm

import (
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/rig"
)

func TestAMD64(t *testing.T) { clusterLife(t, "amd64", "x86_64", rig.V35, rig.V36) }

// etcd 3.4 counts arm64 as unsupported, and 3.5 does not.
func TestARM64(t *testing.T) { clusterLife(t, "arm64", "aarch64", rig.V34, rig.V35) }

// clusterLife creates a cluster, rolls it, and upgrades it through two power cuts.
func clusterLife(t *testing.T, arch, processor, from, to string) {
	skipUnlessAsked(t)
	mirror := rig.MirrorDir(t, arch, from, to)
	rack := rig.NewRack(t, arch, 3)
	const describe = `. /etc/os-release; echo $ID $VERSION_ID $(uname -m) $(stat -f -c %T /sys/fs/cgroup)`
	if got, want := rack.Machines[0].Sh(describe), "debian 13 "+processor+" cgroup2fs"; got != want {
		t.Fatalf("the machine is %q, not %q", got, want)
	}
	o := rackOperator(t, rack, mirror)

	t.Log("== the main job")
	o.vars["etcd_version"] = from
	o.succeed("apply")
	clients := o.connect()
	created, processes := o.probeAll(clients), o.processes()
	o.checkMembers(clients, created, nil)
	if out := o.succeed("apply"); !strings.Contains(out, "No changes") || !slices.Equal(o.processes(), processes) {
		t.Fatal("a second apply changed something")
	}

	if arch == "arm64" {
		rack.Machines[0].Sh(`grep -qzx ETCD_UNSUPPORTED_ARCH=arm64 "/proc/$(pidof etcd)/environ"`)
	}

	t.Log("== a roll")
	w := o.startWriter(clients)
	o.vars["max_txn_ops"] = "200"
	o.succeed("apply")
	for i, process := range o.processes() {
		if !strings.Contains(process, "--max-txn-ops=200") {
			t.Fatalf("%s runs without the new setting: %s", rack.Machines[i].Name, process)
		}
	}
	rolled := w.keys()
	o.checkMembers(clients, created, rolled)

	t.Log("== an upgrade, with a power cut of one machine and then of all")
	o.vars["etcd_version"] = to
	o.applyWithPowerCut(`^etcd_cluster.main: m2 .*install etcd`, rack.Machines[1])
	o.probeAll(clients) // the member returns by itself
	o.applyWithPowerCut(`^etcd_cluster.main: restart `, rack.Machines...)
	o.succeed("apply")
	written := w.keys()
	if len(rolled) == 0 || len(written) == len(rolled) {
		t.Fatalf("too few writes to prove anything: %d in the roll, and %d in all", len(rolled), len(written))
	}
	o.checkMembers(clients, created, written)
	o.succeed("plan", "--detailed-exitcode")
	o.succeed("status")
	for _, m := range rack.Machines {
		if left := m.Sh("find /opt/etcdform -name '.*'"); left != "" {
			t.Errorf("the power cuts left files on %s: %s", m.Name, left)
		}
	}
	t.Logf("all %d acknowledged writes are on every member", len(written))
}

// processes describes the process that systemd runs for each member.
func (o *operator) processes() (all []string) {
	for _, m := range o.rack.Machines {
		all = append(all, m.Sh(`ps -ww -o pid=,args= -p "$(systemctl show --property MainPID --value etcd-`+m.Name+`)"`))
	}
	return all
}

// probeAll waits until every member serves.
func (o *operator) probeAll(clients []*clientv3.Client) []memberState {
	states := make([]memberState, len(clients))
	for i, client := range clients {
		rig.Eventually(o.t, recoveryTimeout, client.Endpoints()[0], func() (err error) {
			states[i], err = probe(o.t.Context(), client)
			return err
		})
	}
	return states
}

// checkMembers expects the members that were created, at the desired version, each with the declared and the written keys.
func (o *operator) checkMembers(clients []*clientv3.Client, created []memberState, written []string) {
	o.t.Helper()
	keys := map[string]string{"/greeting": "hello", "/app/mode": "live", "/app/replicas": "3"}
	for _, key := range written {
		keys[key] = key
	}
	for i, state := range o.probeAll(clients) {
		name := o.rack.Machines[i].Name
		if state.clusterID != created[0].clusterID || state.id != created[i].id {
			o.t.Fatalf("%s is member %x of cluster %x, not %x of %x", name, state.id, state.clusterID, created[i].id, created[0].clusterID)
		}
		if state.version != o.vars["etcd_version"] {
			o.t.Fatalf("%s runs etcd %s, not %s", name, state.version, o.vars["etcd_version"])
		}
		for key, value := range keys {
			if state.keys[key] != value {
				o.t.Fatalf("%s has %q under %s, not %q", name, state.keys[key], key, value)
			}
		}
	}
}
