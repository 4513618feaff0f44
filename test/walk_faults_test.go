package test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdform/etcdform/test/rig"
)

// A walkFault strikes one host, unless it is everywhere, and returns what heals it.
type walkFault struct {
	name string
	// losesData faults are healed by etcdform, or through its advice.
	losesData  bool
	everywhere bool
	strike     func(w *walk, v victim) (heal func())
}

// A victim is a member that the cluster lists, with where its data is now.
type victim struct {
	host          *rig.Host
	unit, dataDir string
	peerPort      int
}

// leads goes by the log, which needs no login.
func (v victim) leads() bool {
	_, err := v.host.Try("journalctl --all -o cat -u " + v.unit + " | grep -oE 'became (leader|follower) at' | tail -n 1 | grep leader")
	return err == nil
}

// sh runs a script in the victim's data directory while its member is stopped, and lets it start again.
func (v victim) sh(script string) {
	v.host.Sh(fmt.Sprintf("systemctl kill -s KILL %s || true; systemctl stop %[1]s; cd '%s'; %s; systemctl start --no-block %[1]s", v.unit, v.dataDir, script))
}

const (
	// damageARecord fails a checksum. tearTheLog breaks a record's length, which etcd may take for a write that was cut
	// short: it then drops the rest of the log, and starts.
	damageARecord = `for log in member/wal/*.wal; do
		printf damage | dd of="$log" bs=1 seek="$(grep -abom 1 -E 'peerURLs|/walk/' "$log" | sed 's/:.*//;q')" conv=notrunc; done`
	tearTheLog = `for log in member/wal/*.wal; do yes damage | dd of="$log" bs=1 seek=200 count=300 conv=notrunc; done`
)

func nothingToHeal() {}

var walkFaults = []walkFault{
	{name: "none", strike: func(*walk, victim) func() { return nothingToHeal }},
	{name: "power cut", strike: func(_ *walk, v victim) func() {
		v.host.Crash()
		return v.host.Boot
	}},
	{name: "power cut of every host", everywhere: true, strike: func(w *walk, _ victim) func() {
		for _, h := range w.touched {
			h.Crash()
		}
		for _, h := range w.touched {
			h.Boot()
		}
		return nothingToHeal
	}},
	{name: "wiped data", losesData: true, strike: func(_ *walk, v victim) func() {
		v.sh("rm -r member")
		return nothingToHeal
	}},
	{name: "new disk", losesData: true, strike: func(w *walk, v victim) func() {
		v.host.Fresh()
		w.forget(v.host)
		return nothingToHeal
	}},
	{name: "damaged log", losesData: true, strike: func(w *walk, v victim) func() {
		v.sh(pick(w, []string{damageARecord, tearTheLog}))
		return nothingToHeal
	}},
	{name: "damaged database", losesData: true, strike: func(w *walk, v victim) func() {
		v.sh(pick(w, []string{
			"dd if=/dev/zero of=member/snap/db bs=4096 count=2 conv=notrunc",
			"yes damage | dd of=member/snap/db bs=4096 seek=2 count=$(($(stat -c %s member/snap/db) / 4096 - 2)) iflag=fullblock conv=notrunc",
			"truncate -s 8192 member/snap/db",
		}))
		return nothingToHeal
	}},
	{name: "old disk put back", losesData: true, strike: func(w *walk, v victim) func() {
		// The oldest image is the likeliest to be that of a member that has been replaced since.
		if at := slices.IndexFunc(w.images, func(i diskImage) bool { return i.host == v.host && i.unit == v.unit }); at >= 0 {
			v.sh("rm -r member; cp -a --sparse=always " + w.images[at].path + " member")
		} else {
			w.note("fault left out, for lack of an image", "")
		}
		return nothingToHeal
	}},
	{name: "frozen member", strike: func(_ *walk, v victim) func() {
		v.host.Sh("systemctl kill -s STOP " + v.unit + " || true")
		return func() { v.host.Sh("systemctl kill -s CONT " + v.unit + " || true") }
	}},
	{name: "blocked peer port", strike: func(_ *walk, v victim) func() {
		return firewall(v.host, "tcp dport "+peerPorts+" drop", "")
	}},
	{name: "new peer ports blocked everywhere", strike: func(w *walk, _ victim) func() {
		var inUse []string
		for _, m := range w.writer.listed() {
			inUse = append(inUse, strconv.Itoa(portOf(m.PeerURLs[0])))
		}
		return firewallAll(w.lab.Hosts, "tcp dport { "+strings.Join(inUse, ", ")+" } accept; tcp dport "+peerPorts+" drop")
	}},
	{name: "one-way partition", strike: func(w *walk, v victim) func() {
		if w.random.IntN(2) == 0 {
			return firewall(v.host, "", "tcp dport "+peerPorts+" drop")
		}
		return firewall(v.host, "ip saddr "+pick(w, w.touched).Address+" drop", "")
	}},
	{name: "two followers cut off from each other", strike: func(w *walk, _ victim) func() {
		followers := slices.DeleteFunc(w.runningVoters(), victim.leads)
		followers = slices.CompactFunc(followers, func(a, b victim) bool { return a.host == b.host })
		if len(followers) < 2 {
			w.note("fault left out, for lack of followers", "")
			return nothingToHeal
		}
		rule := followers[1].host.Address + " meta l4proto tcp reject with tcp reset"
		return firewall(followers[0].host, "ip saddr "+rule, "ip daddr "+rule)
	}},
	{name: "peer port taken", strike: func(_ *walk, v victim) func() {
		v.host.Sh(fmt.Sprintf("systemctl kill -s KILL %s || true; systemctl stop %[1]s || true; systemd-run --collect -u holder "+portHolder, v.unit,
			v.peerPort))
		return func() { v.host.Sh("systemctl stop holder || true") }
	}},
	{name: "operator cut off", strike: func(w *walk, v victim) func() {
		return firewallAll(pick(w, [][]*rig.Host{{v.host}, w.lab.Hosts}), "tcp dport 22 drop")
	}},
}

// inject strikes a voter. Only a fault that the cluster could not have borne excuses an outage.
func (w *walk) inject(fault walkFault, amidApply bool) (heal func()) {
	running := w.runningVoters()
	// The same numbers are drawn whatever runs.
	choice := w.random.IntN(60)
	if len(running) == 0 {
		w.note("fault left out, as no voter runs", "")
		return nothingToHeal
	}
	v := running[choice%len(running)]
	bearable := !amidApply && w.canSpare(v.host, running)
	if _, err := v.host.Try("cd '" + v.dataDir + "' && test -d member/wal"); fault.losesData && err != nil {
		w.note("fault left out, as the log is elsewhere", "")
		return nothingToHeal
	}
	if fault.losesData && !bearable {
		w.note("fault left out, as the data has too few copies", "")
		return nothingToHeal
	}
	if fault.name != "none" && (fault.everywhere || !bearable) {
		w.writer.excuse()
	}
	w.note("fault: "+fault.name, "on %s (%s), bearable %t", v.host.Name, v.unit, bearable)
	return fault.strike(w, v)
}

// canSpare reports whether every voter runs and writes go through, and the voters on other hosts are a majority.
func (w *walk) canSpare(h *rig.Host, running []victim) bool {
	size := len(voters(w.writer.listed()))
	others := slices.DeleteFunc(slices.Clone(running), func(v victim) bool { return v.host == h })
	return len(running) == size && 2*len(others) > size && w.allServe()
}

// runningVoters goes by the hosts, since a killed run leaves the cluster between two versions of the files.
func (w *walk) runningVoters() (running []victim) {
	for _, m := range voters(w.writer.listed()) {
		h := w.hostOf(m.PeerURLs[0])
		unit := "etcd-" + m.Name
		dir, _ := h.Try(`tr '\0' '\n' </proc/"$(systemctl show --value -p MainPID ` + unit + `)"/cmdline | sed -n 's/^--data-dir=//p'`)
		if dir != "" {
			running = append(running, victim{h, unit, dir, portOf(m.PeerURLs[0])})
		}
	}
	slices.SortFunc(running, func(a, b victim) int { return strings.Compare(a.host.Name+a.unit, b.host.Name+b.unit) })
	return running
}

func portOf(url string) int {
	port, _ := strconv.Atoi(url[strings.LastIndex(url, ":")+1:]) // etcd has checked it
	return port
}

func (w *walk) hostOf(url string) *rig.Host {
	return w.lab.Hosts[slices.IndexFunc(w.lab.Hosts, func(h *rig.Host) bool { return strings.Contains(url, "//"+h.Address+":") })]
}

// A diskImage is a copy of a member's data from an earlier moment.
type diskImage struct {
	host       *rig.Host
	unit, path string
}

// takeImage copies the data of the members that have no image yet. It leaves out clusters of one and two, as a member
// on such an image may be a majority by its own count, and then no tool can keep it from serving.
func (w *walk) takeImage() {
	for _, m := range w.files.members {
		image := diskImage{m.host, "etcd-" + m.name, "/var/image-" + m.name}
		if len(w.files.members) >= 3 && !slices.Contains(w.images, image) {
			m.host.Sh(fmt.Sprintf("systemctl kill -s STOP %s; cp -a --sparse=always '%s/member' %s; systemctl kill -s CONT %[1]s", image.unit, m.dataPath,
				image.path))
			w.images = append(w.images, image)
		}
	}
}

// forget drops what went with a host's disk. Files whose only host has a new disk cannot be told from a new cluster's.
func (w *walk) forget(h *rig.Host) {
	w.images = slices.DeleteFunc(w.images, func(i diskImage) bool { return i.host == h })
	last := w.history[len(w.history)-1]
	w.history = slices.DeleteFunc(w.history, func(f walkFiles) bool { return len(f.members) <= 2 && slices.Contains(f.hosts(), h) })
	if len(w.history) == 0 {
		w.history = []walkFiles{last}
	}
}
