package cluster

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-semver/semver"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/member"
)

// observe looks at the hosts, asks the members, and works out what each should be.
func (c *Cluster) observe(ctx context.Context) (*observation, error) {
	o, err := c.inquire(ctx)
	if err != nil {
		return nil, err
	}
	if err := o.intend(ctx); err != nil {
		return nil, errors.Join(err, o.unseen(false))
	}
	o.ended = time.Now()
	return o, nil
}

// inquire is observe without the files' wishes beyond the members' addresses.
func (c *Cluster) inquire(ctx context.Context) (*observation, error) {
	c.Close()
	o, err := c.survey(ctx)
	if err != nil {
		return nil, err
	}
	if err := all(o.where(isRunning), func(n *node) error { return o.ask(ctx, n) }); err != nil {
		return nil, err
	}
	if err := all(o.where(func(n *node) bool { return n.status == nil }), func(n *node) error { return n.examine(ctx) }); err != nil {
		return nil, err
	}
	if err := o.readList(ctx); err != nil {
		return nil, err
	}
	o.buildState(ctx)
	return o, context.Cause(ctx)
}

func (o *observation) buildState(ctx context.Context) {
	s := &o.state
	s.Blind, s.Known, s.Refound, s.Prune, s.Snapshotted = o.unseen(true) != nil, o.Known, o.Refound, o.Prune, o.snapshotted
	s.Name, s.Corrupt = o.Name, o.alarmed(pb.AlarmType_CORRUPT)
	var roster []string
	for _, n := range o.nodes {
		s.Nodes = append(s.Nodes, o.nodeState(n))
		roster = append(roster, n.identity.Roster...)
	}
	for _, m := range o.listed {
		e := Entry{ID: m.ID, Name: m.Label(), Learner: m.Learner, Served: m.Served()}
		if len(m.PeerURLs) > 0 {
			e.PeerURL = m.PeerURLs[0]
		}
		s.Entries = append(s.Entries, e)
	}
	var probes sync.WaitGroup
	up := make([]bool, len(s.Entries))
	for i, e := range s.Entries {
		at := s.nodeOf(e)
		s.Entries[i].Ours = at != none || slices.Contains(roster, e.PeerURL)
		if at != none && !e.Served {
			s.Entries[i].Name = o.nodes[at].name
		}
		if at != none && o.nodes[at].seen() {
			up[i] = o.nodes[at].serves() && o.nodes[at].status.Header.MemberId == e.ID
		} else if s.Quorum && e.Served {
			probes.Go(func() { up[i] = o.servesFromAfar(ctx, o.listed[i]) })
		}
	}
	probes.Wait()
	for i := range up {
		s.Entries[i].Up = up[i]
	}
	raft := o.readRaft(ctx)
	for i, e := range s.Entries {
		s.Entries[i].Voteless = slices.Contains(raft.voteless, e.ID)
	}
	s.UnsafeLog = raft.unsafeLog
	if !s.Quorum {
		s.Elsewhere = o.elsewhere()
		s.AnswersElsewhere = o.answersElsewhere(ctx)
		size, _ := s.voters(0)
		for i, n := range o.nodes {
			s.Nodes[i].SeeksVotes = size == 1 && s.Nodes[i].Answers && s.entryOf(i) != nil && n.SeeksVotes(ctx)
		}
	}
	v := o.versions()
	level, known := v.Level()
	s.VersionLags = s.Quorum && known && v.Complete && v.Cluster != nil && v.Cluster.LessThan(level) && len(s.down()) == 0
}

func (o *observation) nodeState(n *node) Node {
	state := Node{Name: n.name, Wanted: n.wanted != nil, Seen: n.seen()}
	if n.wanted != nil {
		state.PeerURL = n.wanted.PeerURL(o.TLS.Enabled)
	}
	if !n.seen() {
		return state
	}
	state.PeerURL = cmp.Or(state.PeerURL, n.peerURL())
	state.ID = cmp.Or(n.dataID, n.identity.ID)
	if n.status != nil {
		state.ID = n.status.Header.MemberId
	}
	state.HasData, state.Running = n.HasData, n.State.Running
	state.Present = n.State.Defined || n.identity.Token != "" || (n.Description != nil && !n.Description.Removed)
	state.Founding = n.identity.Founders != ""
	// A retired node keeps its guard, but has left the cluster in good order.
	state.Served = n.State.Guarded && (state.Present || n.HasData)
	state.Moved = n.HasData && n.Exists() && n.peerURL() != state.PeerURL
	state.Answers = n.State.Running && n.versions != nil && !etcd.Rejected(n.unready)
	if failure, failed := o.failed[n.label()]; failed && n.HasData && !n.serves() {
		n.failure, state.Failed = failure, true
	}
	state.Damaged = n.failure.Damaged()
	state.Retired = n.failure.Removed() || (n.Description != nil && n.Description.Cluster == o.Name && n.State.Guarded && !state.Present && !n.HasData)
	return state
}

// elsewhere lists the members that the hosts remember, on addresses that no node has.
func (o *observation) elsewhere() (urls []string) {
	for _, n := range o.where(isSeen) {
		if n.identity.Founders == "" {
			urls = append(urls, n.identity.Roster...)
		}
		if n.Description != nil && n.Description.Cluster == o.Name {
			urls = append(urls, n.Description.Peers...)
		}
	}
	urls = slices.DeleteFunc(urls, func(peerURL string) bool {
		return slices.ContainsFunc(o.state.Nodes, func(n Node) bool { return hostOf(n.PeerURL) == hostOf(peerURL) })
	})
	slices.Sort(urls)
	return slices.Compact(urls)
}

func hostOf(raw string) string {
	if u, err := url.Parse(raw); err == nil {
		return u.Hostname()
	}
	return raw
}

// peerURL is the one that the node runs with.
func (n *node) peerURL() string { return member.URLs(n.Actual, "initial_advertise_peer_urls")[0] }

// versions gathers what the listed members run or, stopped, last ran.
func (o *observation) versions() member.Versions {
	v := member.Versions{}
	for i, n := range o.nodes {
		if !n.seen() || !n.HasData || (o.state.Quorum && o.state.entryOf(i) == nil) {
			continue
		}
		if n.versions == nil {
			if has := n.Version(); has != nil {
				v.Members = append(v.Members, *has)
			}
			continue
		}
		v.Members = append(v.Members, n.versions.Server)
		if c := n.versions.Cluster; c != nil && (v.Cluster == nil || v.Cluster.LessThan(*c)) {
			v.Cluster = c
		}
	}
	v.Complete = len(v.Members) >= len(o.listed) && o.unseen(false) == nil
	return v
}

// oldest is the version for a new member that names none.
func (o *observation) oldest() *semver.Version {
	if o.restoring != nil {
		return o.restoring.Server
	}
	if members := o.versions().Members; len(members) > 0 {
		v := slices.MinFunc(members, semver.Version.Compare)
		return &v
	}
	return nil
}
