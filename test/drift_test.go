package test

import (
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

func TestDrift(t *testing.T) {
	t.Parallel()
	h := rig.NewLab(t, 1).Hosts[0]
	ms := membersOn(h, 1)
	o := onHost(t, h, "root").configure(block("etcd_installation", "default"), ms.services(), ms.key("/mode", set("value", "live")))
	o.apply().changed()

	paths := strings.NewReplacer(
		"PROGRAM", h.Sh("echo /opt/etcdform/etcd/*/etcd"),
		"UNIT_FILE", "/etc/systemd/system/"+ms[0].unit(),
		"UNIT", ms[0].unit(),
		"DATA", ms[0].dataDir(),
	)
	// Each probe must print the same after the repair as before the damage.
	for _, c := range []struct{ name, damage, probe string }{
		{"deleted binary", "rm PROGRAM", "cksum PROGRAM"},
		// A program that runs cannot be written to, only replaced.
		{"altered binary", "cp -L PROGRAM /opt/altered; echo more >>/opt/altered; mv /opt/altered PROGRAM", "cksum PROGRAM"},
		{"deleted link", "rm /usr/local/bin/etcdctl", "readlink /usr/local/bin/etcdctl"},
		{"edited unit", `printf '[Service]\nNice=5\n' >>UNIT_FILE; systemctl daemon-reload`, "cat UNIT_FILE; systemctl show -p Nice UNIT"},
		{
			"edited unit that was started",
			`printf '[Service]\nNice=5\n' >>UNIT_FILE; systemctl daemon-reload; systemctl restart UNIT`,
			`cut -d' ' -f19 /proc/$(systemctl show --value -p MainPID UNIT)/stat`,
		},
		{"deleted unit", "rm UNIT_FILE; systemctl daemon-reload", "cat UNIT_FILE"},
		{"stopped service", "systemctl stop UNIT", "systemctl show --value -p MainPID UNIT | grep -cvx 0"},
		{"disabled service", "systemctl disable UNIT", "systemctl is-enabled UNIT"},
		{"mode of the binary", "chmod 777 PROGRAM", "stat -Lc %a PROGRAM"},
		{"mode of the unit", "chmod 666 UNIT_FILE", "stat -c %a UNIT_FILE"},
		{"mode of the data", "chmod 755 DATA", "stat -c %a DATA"},
		{"changed key", "etcdctl put /mode other", "etcdctl get /mode"},
		{"deleted key", "etcdctl del /mode", "etcdctl get /mode"},
	} {
		step(t, c.name, func(t *testing.T) {
			o := o.in(t)
			want := h.Sh(paths.Replace(c.probe))
			h.Sh(paths.Replace(c.damage))
			o.leavesAlone(func() { o.plan().changed() })
			o.apply().changed()
			equal(t, c.probe, h.Sh(paths.Replace(c.probe)), want)
			o.plan().unchanged()
		})
	}
}
