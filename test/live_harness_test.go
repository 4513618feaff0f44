package test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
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
	return liveCluster{operator: onThisMachine(t)}.bootstrap(ms, lines...)
}

func liveInLab(t *testing.T, lab *rig.Lab, ms members, lines ...string) liveCluster {
	t.Helper()
	return liveCluster{operator: overSSH(t, lab, "root"), lab: lab}.bootstrap(ms, lines...)
}

// bareHosts returns a cluster that is yet to be created, and a member for each of its n hosts.
func bareHosts(t *testing.T, n int) (liveCluster, members) {
	t.Helper()
	lab := rig.NewLab(t, n)
	return liveCluster{operator: overSSH(t, lab, "root"), lab: lab}, membersAcross(lab.Hosts)
}

func (c liveCluster) bootstrap(ms members, lines ...string) liveCluster {
	c.t.Helper()
	c.declare(ms, lines...).apply().changed(mainCluster)
	if c.lab != nil {
		c.tls = ms[0].authority("ca").login(c.t)
	}
	return c
}

// declare replaces the configuration. Every host of the lab has a block.
func (c liveCluster) declare(ms members, lines ...string) *operator {
	if c.lab == nil {
		return c.configure(ms.cluster(append(slices.Clone(lines), tlsBlock("enabled = false"))...))
	}
	return c.configure(hostBlocks(c.lab.Hosts), ms.cluster(lines...))
}

func (c liveCluster) peerURL(m member) string {
	if c.lab == nil {
		return m.peerURL()
	}
	return fmt.Sprintf("https://%s:%d", m.ip, m.peerPort)
}

func (c liveCluster) mirror() *rig.Mirror {
	if c.lab == nil {
		return rig.NewMirror(c.t)
	}
	return c.lab.Mirror()
}

func (c liveCluster) during(t *testing.T) liveCluster {
	c.operator = c.in(t)
	return c
}

// connect returns a client on the operator's machine, which outlasts any host.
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
		return member{}, errors.New("no member leads")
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

// listsAt checks the peer URLs in the member list.
func (c liveCluster) listsAt(ms members) {
	c.t.Helper()
	got, want := map[string][]string{}, map[string][]string{}
	for _, m := range c.listed(ms[0]) {
		got[m.Name] = m.PeerURLs
	}
	for _, m := range ms {
		want[m.name] = []string{c.peerURL(m)}
	}
	equal(c.t, "peer URLs", got, want)
}

func (c liveCluster) runsVersion(ms members, version string) {
	c.t.Helper()
	for _, m := range ms {
		equal(c.t, "version of "+m.name, c.statusOf(m).Version, version)
	}
}

// clusterSteps checks that the changes which act on the cluster match these patterns, one each and in order.
func (r *result) clusterSteps(patterns ...string) {
	r.t.Helper()
	acts := []string{"bootstrap", "start", "restart", "take_over", "transfer_leadership", "snapshot", "add_learner", "join", "promote", "remove_member",
		"uninstall"}
	var steps []string
	for _, resource := range r.document().Resources {
		for _, c := range resource.Changes {
			if slices.Contains(acts, c.Kind) {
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
