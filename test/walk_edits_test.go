package test

import (
	"fmt"
	"slices"

	"github.com/etcdform/etcdform/test/rig"
)

// walkFiles are one version of the operator's files. An edit copies members before it changes them.
type walkFiles struct {
	members         []walkMember
	version, mirror string
	txnOps          int
	tls, auth       bool
	// adopt is the ID of a cluster that another tool has created.
	adopt string
	// repo is empty unless the hosts have Docker.
	repo string
	walkChanges
}

// A walkMember's ports depend on its name, so that two members can share a host while one of them is leaving.
type walkMember struct {
	member
	dataPath string
	// docker and logElsewhere last until the end of a round.
	docker, logElsewhere bool
}

const (
	walkNames = 7
	// portChoices is how many client ports a name has, and as many peer ports.
	portChoices            = 3
	firstClient, firstPeer = 2400, 2500
	peerPorts              = "2500-2599"
)

func newWalkMember(number int, h *rig.Host) walkMember {
	m := member{fmt.Sprint("m", number), h.Address, firstClient + number*portChoices, firstPeer + number*portChoices, h}
	return walkMember{member: m, dataPath: m.dataDir()}
}

func (f walkFiles) String() string {
	text := fmt.Sprintf("etcd %s, max_txn_ops %d, tls %t, %+v", f.version, f.txnOps, f.tls, f.walkChanges)
	for _, m := range f.members {
		text += fmt.Sprintf(", %s on %s:%d/%d in %s", m.name, m.host.Name, m.clientPort, m.peerPort, m.dataPath)
		if m.docker || m.logElsewhere {
			text += fmt.Sprintf(" (Docker %t, log elsewhere %t)", m.docker, m.logElsewhere)
		}
	}
	return text
}

func (f walkFiles) hosts() (hosts []*rig.Host) {
	for _, m := range f.members {
		hosts = append(hosts, m.host)
	}
	return hosts
}

func (f walkFiles) endpoints() (urls []string) {
	for _, m := range f.members {
		if f.tls {
			urls = append(urls, m.secureURL())
		} else {
			urls = append(urls, m.clientURL())
		}
	}
	return urls
}

func (f walkFiles) text(hosts []*rig.Host) string {
	lines := []string{
		set("version", f.version), fmt.Sprint("max_txn_ops = ", f.txnOps),
		tlsBlock(f.tlsLines()...), "service_timeout = 45", cheapHashes,
		"maintenance {\n defrag_min_size = 0\n defrag_free_ratio = 0.01\n}",
		fmt.Sprint("allow_downgrade = ", f.allowDowngrade), fmt.Sprint("allow_move = ", f.allowMove),
	}
	if f.adopt != "" {
		lines = append(lines, set("adopt", f.adopt))
	}
	for _, m := range f.members {
		lines = append(lines, f.memberBlock(m))
	}
	text := hostBlocks(hosts) + block("etcd_cluster", "main", lines...)
	if f.tls {
		text += block("etcd_certificate", "writer", inCluster, set("directory", "writer"), set("common_name", "root"),
			fmt.Sprint("generation = ", 1+f.revocations))
	}
	if f.auth {
		text += block("etcd_auth", "main", inCluster, set("root_password", rootPassword))
	}
	return text
}

var walkVersions = []string{rig.V35, rig.V36Old, rig.V36, rig.V37}

func (w *walk) firstFiles() walkFiles {
	f := walkFiles{
		version: pick(w, walkVersions), mirror: w.lab.Mirror().URL, txnOps: 128,
		tls: w.random.IntN(2) == 0, auth: w.random.IntN(2) == 0,
	}
	for i := range pick(w, []int{1, 2, 3, 3, 3, 4, 5}) {
		f.members = append(f.members, newWalkMember(i, w.lab.Hosts[i]))
	}
	return f
}

// touch keeps the blocks of a version's hosts for the rest of the round, and lets the writer find its members.
func (w *walk) touch(f walkFiles) {
	for _, m := range f.members {
		if !slices.Contains(w.touched, m.host) {
			w.touched = append(w.touched, m.host)
		}
	}
	if w.writer != nil {
		w.writer.learn(f.endpoints())
	}
}

// save writes the files.
func (w *walk) save() *operator {
	w.touch(w.files)
	return w.configure(w.files.text(w.touched))
}

// A walkEdit changes the files, and returns false where it does not apply. m is a member that was picked at random.
type walkEdit struct {
	name  string
	apply func(w *walk, f *walkFiles, m *walkMember) bool
}

var walkEdits = []walkEdit{
	{"setting", func(_ *walk, f *walkFiles, _ *walkMember) bool {
		f.txnOps++
		return true
	}},
	{"version", func(w *walk, f *walkFiles, _ *walkMember) bool {
		at := slices.Index(walkVersions, f.version) + pick(w, []int{1, 1, 1, -1})
		if at < 0 || at == len(walkVersions) {
			return false
		}
		f.version = walkVersions[at]
		return true
	}},
	{"add", func(w *walk, f *walkFiles, _ *walkMember) bool {
		m := newWalkMember(w.random.IntN(walkNames), w.freeHost(*f))
		if len(f.members) == 5 || slices.ContainsFunc(f.members, func(other walkMember) bool { return other.name == m.name }) {
			return false
		}
		f.members = append(f.members, m)
		return true
	}},
	{"remove", func(_ *walk, f *walkFiles, m *walkMember) bool {
		if len(f.members) == 1 {
			return false
		}
		leaving := *m
		f.members = slices.DeleteFunc(f.members, func(other walkMember) bool { return other == leaving })
		return true
	}},
	{"move", func(w *walk, f *walkFiles, m *walkMember) bool {
		m.host = w.freeHost(*f)
		m.ip = m.host.Address
		return true
	}},
	{"client port", func(w *walk, _ *walkFiles, m *walkMember) bool {
		m.clientPort = w.otherPort(m.clientPort, firstClient)
		return true
	}},
	{"peer port", func(w *walk, _ *walkFiles, m *walkMember) bool {
		m.peerPort = w.otherPort(m.peerPort, firstPeer)
		return true
	}},
	{"every peer port", func(w *walk, f *walkFiles, _ *walkMember) bool {
		for i, m := range f.members {
			f.members[i].peerPort = w.otherPort(m.peerPort, firstPeer)
		}
		return true
	}},
	{"data directory", func(_ *walk, _ *walkFiles, m *walkMember) bool {
		m.toggleDataPath()
		return true
	}},
}

func (w *walk) edit() {
	for {
		e, f := pick(w, pick(w, [][]walkEdit{walkEdits, walkChangeEdits})), w.files
		f.members = slices.Clone(f.members)
		// A takeover needs each member where it is.
		if w.foreign && slices.Contains([]string{"remove", "move", "data directory"}, e.name) {
			continue
		}
		if e.apply(w, &f, &f.members[w.random.IntN(len(f.members))]) {
			w.files = f
			w.note("edit: "+e.name, "-> %s", f)
			return
		}
	}
}

func (w *walk) freeHost(f walkFiles) *rig.Host {
	return pick(w, slices.DeleteFunc(slices.Clone(w.lab.Hosts), func(h *rig.Host) bool { return slices.Contains(f.hosts(), h) }))
}

func (w *walk) otherPort(port, first int) int {
	choice := (port - first) % portChoices
	return port - choice + (choice+1+w.random.IntN(portChoices-1))%portChoices
}
