package test

import (
	"path/filepath"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// hideCarriers leaves ops no program that could carry a stream. Root keeps them, since the rig needs bash.
func hideCarriers(h *rig.Host) {
	h.Sh(`usermod --shell /bin/dash ops; mkdir -m 700 /root/carriers; cd /usr/bin
		for name in bash perl python3; do cp -L $name /root/carriers; ln -sf /root/carriers/$name $name; done`)
}

func TestClusterOnHardenedHosts(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 3)
	ms := membersAcross(lab.Hosts)
	for i, options := range []string{`DisableForwarding yes\nMaxSessions 2`, `AllowTcpForwarding no\nMaxSessions 1`, `PermitOpen none`} {
		lab.Hosts[i].Sh(`printf '` + options + `\n' >/etc/ssh/sshd_config.d/strict.conf; systemctl restart ssh`)
		firewall(lab.Hosts[i], "ip saddr "+rig.OperatorAddress+" tcp dport != 22 drop", "")
	}
	lab.Hosts[0].Sh("sed -i '1i Defaults requiretty' /etc/sudoers; echo guest:tamarind-7 | chpasswd")
	lab.Hosts[1].UseUtilities(rig.Uutils)
	hosts := hostBlock(lab.Hosts[0], set("user", "guest"), set("sudo_password", "tamarind-7")) + hostBlocks(lab.Hosts[1:])
	rest := block("etcd_key", "/kept", inCluster, set("value", "yes")) + backupBlock(rarely)
	o := overSSH(t, lab, "ops").configure(hosts, ms.cluster(), rest)

	step(t, "nothing can carry the stream", func(t *testing.T) {
		o := o.in(t)
		hideCarriers(lab.Hosts[2])
		o.plan().exits(1).says("h3").advises(advice.Words("install bash, perl or python3"))
		o.refuses("forbids forwarding")
		lab.Hosts[2].Sh("mv /root/carriers/bash /usr/bin")
		lab.Hosts[2].UseUtilities(rig.Busybox)
	})
	step(t, "create and roll", func(t *testing.T) {
		o := o.in(t)
		o.apply().changed(mainCluster)
		o.configure(hosts, ms.cluster("max_txn_ops = 200"), rest).apply().changed(mainCluster)
		for _, m := range ms {
			m.startedWith(t, "cmdline", "--max-txn-ops=200")
		}
		o.apply().unchanged()
	})
	step(t, "status, ctl and snapshots", func(t *testing.T) {
		o := o.in(t)
		o.run("status").exits(0)
		o.ctl("get", "/kept").exits(0).says("yes")
		o.run("snapshot save", "--file", filepath.Join(o.dir, "snapshot.db")).exits(0)
		// The backup's script runs under uutils and busybox.
		for _, m := range ms[1:] {
			equal(t, "version of the backup", m.backupVersion(t, m.backUp(t)), rig.V37)
		}
	})
}
