package test

import (
	"context"
	"crypto/tls"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/rig"
)

// A liveCluster is an etcd_cluster that a test edits while it serves. In a lab it has TLS; on this machine it has none.
type liveCluster struct {
	*operator
	lab *rig.Lab
	tls *tls.Config
}

func liveOnThisMachine(t *testing.T, ms members, lines ...string) liveCluster {
	t.Helper()
	c := liveCluster{operator: onThisMachine(t)}
	c.declare(ms, lines...).apply().changed(mainCluster)
	return c
}

func liveInLab(t *testing.T, lab *rig.Lab, ms members, lines ...string) liveCluster {
	t.Helper()
	c := liveCluster{operator: overSSH(t, lab, "root"), lab: lab}
	c.declare(ms, lines...).apply().changed(mainCluster)
	c.tls = ms[0].authority("ca").login(t)
	return c
}

// declare replaces the configuration. Every host of the lab has a block.
func (c liveCluster) declare(ms members, lines ...string) *operator {
	if c.lab == nil {
		return c.configure(ms.cluster(append(slices.Clone(lines), tlsBlock("enabled = false"))...))
	}
	return c.configure(hostBlocks(c.lab.Hosts), ms.cluster(lines...))
}

func (c liveCluster) during(t *testing.T) liveCluster {
	c.operator = c.in(t)
	return c
}

// connect dials from the operator's machine, which outlasts any host.
func (c liveCluster) connect(ms ...member) *clientv3.Client {
	if c.lab == nil {
		return members(ms).client(c.t)
	}
	var endpoints []string
	for _, m := range ms {
		endpoints = append(endpoints, m.secureURL())
	}
	return c.lab.EtcdClient(c.t, c.tls, endpoints...)
}

// edit is a step under a writer that knows these members, present or to come.
func (c liveCluster) edit(name string, known members, check func(*testing.T, liveCluster)) {
	c.t.Helper()
	step(c.t, name, func(t *testing.T) {
		c := c.during(t)
		w := startWriter(t, c.connect(known...))
		check(t, c)
		w.finishOnListed()
	})
}

// statusOf waits until the member serves.
func (c liveCluster) statusOf(m member) *clientv3.StatusResponse {
	c.t.Helper()
	client := c.connect(m)
	defer client.Close()
	read(c.t, client, "/")
	return call(c.t, func(ctx context.Context) (*clientv3.StatusResponse, error) {
		return client.Status(ctx, client.Endpoints()[0])
	})
}

func (c liveCluster) leaderOf(ms members) member {
	c.t.Helper()
	return call(c.t, func(context.Context) (member, error) {
		for _, m := range ms {
			if s := c.statusOf(m); s.Leader == s.Header.MemberId {
				return m, nil
			}
		}
		return member{}, unless(false, "no member leads")
	})
}

// lead makes one of the members the leader.
func (c liveCluster) lead(ms members, to member) {
	c.t.Helper()
	id := c.statusOf(to).Header.MemberId
	call(c.t, func(ctx context.Context) (*clientv3.MoveLeaderResponse, error) {
		return c.connect(c.leaderOf(ms)).MoveLeader(ctx, id)
	})
}

// consistsOf checks that these members serve, and that the cluster lists no other. It returns their IDs by name.
func (c liveCluster) consistsOf(ms members) map[string]uint64 {
	c.t.Helper()
	ids := map[string]uint64{}
	for _, m := range ms {
		ids[m.name] = c.statusOf(m).Header.MemberId
	}
	var listed []uint64
	for _, m := range c.listed(ms[0]) {
		listed = append(listed, m.ID)
	}
	equal(c.t, "the member list", slices.Sorted(slices.Values(listed)), slices.Sorted(maps.Values(ids)))
	return ids
}

func (c liveCluster) listed(via member) []*etcdserverpb.Member {
	c.t.Helper()
	client := c.connect(via)
	return call(c.t, func(ctx context.Context) (*clientv3.MemberListResponse, error) { return client.MemberList(ctx) }).Members
}

// listsAt checks the peer URLs in the member list of a cluster without TLS.
func (c liveCluster) listsAt(ms members) {
	c.t.Helper()
	got, want := map[string][]string{}, map[string][]string{}
	for _, m := range c.listed(ms[0]) {
		got[m.Name] = m.PeerURLs
	}
	for _, m := range ms {
		want[m.name] = []string{m.peerURL()}
	}
	equal(c.t, "peer URLs", got, want)
}

func (c liveCluster) runsVersion(ms members, version string) {
	c.t.Helper()
	for _, m := range ms {
		equal(c.t, "version of "+m.name, c.statusOf(m).Version, version)
	}
}

// processes maps the names of the members that run on this machine to their process IDs.
func (c liveCluster) processes() map[string]int {
	name := regexp.MustCompile(`--name=([^\x00]+)`)
	pids := map[string]int{}
	for _, pid := range processesUnder(c.root) {
		if found := name.FindStringSubmatch(commandLine(pid)); found != nil {
			pids[found[1]], _ = strconv.Atoi(pid) // the names in /proc are numbers
		}
	}
	return pids
}

// commandLine is empty for a process that has ended.
func commandLine(pid string) string {
	text, _ := os.ReadFile(filepath.Join("/proc", pid, "cmdline"))
	return string(text)
}

// runningWith is processes for the members that were started with a flag.
func (c liveCluster) runningWith(flag string) map[string]int {
	pids := c.processes()
	maps.DeleteFunc(pids, func(_ string, pid int) bool {
		return !slices.Contains(strings.Split(commandLine(strconv.Itoa(pid)), "\x00"), flag)
	})
	return pids
}

// restartedSince counts the members on this machine that no longer have the process that they had.
func (c liveCluster) restartedSince(before map[string]int) (n int) {
	now := c.processes()
	for name, pid := range before {
		if now[name] != pid {
			n++
		}
	}
	return n
}

// killMember ends a member on this machine.
func (c liveCluster) killMember(name string) {
	c.t.Helper()
	pid, runs := c.processes()[name]
	equal(c.t, name+" runs", runs, true)
	must(c.t, syscall.Kill(pid, syscall.SIGKILL))
	rig.Eventually(c.t, patience, name+" to end", func() error { return unless(c.processes()[name] == 0, "it runs") })
}

// dataFiles matches a pattern in the data directories on this machine.
func (c liveCluster) dataFiles(pattern string) []string {
	c.t.Helper()
	paths, err := filepath.Glob(filepath.Join(c.root, "var/lib/etcd", pattern))
	must(c.t, err)
	return paths
}

// clusterSteps checks that the changes which act on the cluster match these patterns, one each and in order.
func (r *result) clusterSteps(patterns ...string) {
	r.t.Helper()
	acts := regexp.MustCompile(`^(found|start|restart|hand|save|add|promote|remove member|retire) `)
	var steps []string
	for _, resource := range r.document().Resources {
		for _, c := range resource.Changes {
			if acts.MatchString(c.Summary) {
				steps = append(steps, c.Summary)
			}
		}
	}
	if !slices.EqualFunc(steps, patterns, func(step, pattern string) bool { return regexp.MustCompile("^" + pattern).MatchString(step) }) {
		r.fail("the steps are %q, want %q", steps, patterns)
	}
}

func fromMirror(mirror *rig.Mirror, version string) string {
	return set("version", version) + "\n  " + set("mirror", mirror.URL)
}
