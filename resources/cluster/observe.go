package cluster

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"sync"

	"github.com/coreos/go-semver/semver"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/site"
)

// observe gathers the facts: from the hosts, and then from the members. It depends on no desired state but the members'
// addresses, and refuses nothing.
func (c *Cluster) observe(ctx context.Context) (*observation, error) {
	c.Close()
	o, err := c.observeHosts(ctx)
	if err != nil {
		return nil, err
	}
	if err := site.ForEach(o.instances, func(n *instance) error { return o.probe(ctx, n) }); err != nil {
		return nil, err
	}
	if denied := o.where(func(n *instance) bool { return n.probed.Denied }); len(denied) > 0 && c.Spec.Adopt != "" && denied[0].member.Spec.Login.Username != "" {
		o.unprobed = change.Errorf(change.Held, "member %s: etcd refuses the login as %s (%s): correct the cluster's username and password, "+
			"or the variable that has the password", denied[0].Label(), denied[0].member.Spec.Login.Username, etcd.Reason(denied[0].probed.Unready))
	} else if len(denied) > 0 {
		o.unprobed = change.Errorf(change.Held, "member %s: etcd turns etcdform away (%s): declare etcd_auth with the root_password, "+
			"or give the cluster a username and password with the root role. "+
			`If root_password is new, give etcd_auth username = "root" and the old one as password`,
			denied[0].Label(), etcd.Reason(denied[0].probed.Unready))
	}
	o.unprobed = cmp.Or(o.unprobed, o.readList(ctx))
	o.setStage(o.findStage())
	o.target = o.findDowngrade(ctx)
	o.buildState(ctx)
	o.state = o.state.Staged()
	o.setStage(o.state.Stage)
	o.forgetDowngrade()
	return o, context.Cause(ctx)
}

func (o *observation) buildState(ctx context.Context) {
	s, c := &o.state, o.cluster
	s.Recorded, s.RecreateEmpty, s.Prune, s.Snapshotted = c.Recorded, c.RecreateEmpty, c.Prune, c.snapshotted
	s.Adopts = c.Spec.Adopt != ""
	s.Name, s.HostUnreachable, s.Corrupt = c.Spec.Name, o.unreachable(true) != nil, o.alarmed(pb.AlarmType_CORRUPT)
	var roster []string
	s.OneOfSeveral, s.NoDisruption = c.OneOfSeveral, c.NoDisruption
	for _, n := range o.instances {
		s.Instances = append(s.Instances, o.instanceState(n))
		roster = append(roster, n.identity.Roster...)
	}
	for _, m := range o.listed {
		s.Entries = append(s.Entries, planner.Entry{ID: m.ID, Name: m.Label(), PeerURLs: m.PeerURLs, Learner: m.Learner, Joined: m.Served()})
	}
	var probes sync.WaitGroup
	up := make([]bool, len(s.Entries))
	for i, e := range s.Entries {
		at := s.InstanceOf(e)
		s.Entries[i].Ours = at != planner.None || slices.ContainsFunc(roster, e.HasURL)
		if at != planner.None && !e.Joined {
			s.Entries[i].Name = o.instances[at].name
		}
		if at != planner.None && o.instances[at].reachable() {
			up[i] = o.instances[at].serves() && o.instances[at].memberID() == e.ID
		} else if s.Quorum && e.Joined {
			probes.Go(func() { up[i] = o.servesFromAfar(ctx, o.listed[i]) })
		}
	}
	probes.Wait()
	raft := o.readRaft(ctx)
	for i, e := range s.Entries {
		s.Entries[i].Up, s.Entries[i].Voteless = up[i], slices.Contains(raft.voteless, e.ID)
	}
	s.UnsafeLog = raft.unsafeLog
	if !s.Quorum {
		s.Elsewhere = o.elsewhere()
		s.AnswersElsewhere = o.answersElsewhere(ctx)
		o.rankSurvivors(ctx)
		size, _ := s.Voters(0)
		for i, n := range o.instances {
			s.Instances[i].SeeksVotes = size == 1 && s.Instances[i].Answers && s.EntryOf(i) != nil && n.member.SeeksVotes(ctx)
		}
	}
	v := o.versions()
	level, known := v.Level()
	s.VersionLags = s.Quorum && known && v.Complete && v.Cluster != nil && v.Cluster.LessThan(level) && len(s.Down()) == 0
}

func (o *observation) instanceState(n *instance) planner.Instance {
	state := planner.Instance{Name: n.name, Declared: n.declared != nil, Reachable: n.reachable(), PeerURL: n.declaredURL}
	if !n.reachable() {
		return state
	}
	state.PeerURL = cmp.Or(state.PeerURL, n.peerURL())
	state.ID = cmp.Or(n.dataID, n.identity.ID)
	if n.probed.Status != nil {
		state.ID = n.memberID()
	}
	state.HasData, state.Running = n.member.HasData, n.member.State.Running
	state.Present = n.member.State.Defined || n.identity.Token != "" || (n.member.Description != nil && !n.member.Description.Removed)
	state.Foreign = awaitsTakeover(n)
	state.Disarmed = state.Foreign && !n.member.Former.MayStart() && (n.member.Former.Found == nil || !state.Running)
	state.Stage, state.Manual = n.currentStage(), n.declared != nil && !n.member.Spec.AutoRestart
	state.Bootstrapping = n.identity.InitialCluster != ""
	state.Drained, state.Enabled = n.drained(), n.member.State.Enabled || n.member.State.Starting
	// An uninstalled member keeps its guard, but has left the cluster in good order.
	state.RanBefore = n.member.State.Guarded && (state.Present || n.member.HasData)
	state.Moved = n.member.HasData && n.member.Exists() && n.peerURL() != state.PeerURL
	state.Answers = n.member.State.Running && n.probed.Versions != nil && !etcd.Rejected(n.probed.Unready)
	if failure, failed := o.cluster.failed[n.Label()]; failed && n.member.HasData && !n.serves() {
		n.failure, state.Failed = failure, true
	}
	state.Damaged = n.failure.Damaged()
	wasMember := n.member.Description != nil && n.member.Description.Cluster == o.cluster.Spec.Name && n.member.State.Guarded
	state.Removed = n.failure.Removed() || (wasMember && !state.Present && !n.member.HasData)
	return state
}

// elsewhere lists the members that the hosts remember, on addresses that no instance has.
func (o *observation) elsewhere() (urls []string) {
	for _, n := range o.where(isReachable) {
		if n.identity.InitialCluster == "" {
			urls = append(urls, n.identity.Roster...)
		}
		if n.member.Description != nil && n.member.Description.Cluster == o.cluster.Spec.Name {
			urls = append(urls, n.member.Description.Peers...)
		}
	}
	urls = slices.DeleteFunc(urls, func(peerURL string) bool {
		return slices.ContainsFunc(o.state.Instances, func(n planner.Instance) bool { return hostOf(n.PeerURL) == hostOf(peerURL) })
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

// peerURL is the one that the instance runs with.
func (n *instance) peerURL() string {
	return n.member.CurrentSettings.URLs("initial_advertise_peer_urls")[0]
}

// versions gathers what the listed members run or, stopped, last ran.
func (o *observation) versions() planner.Versions {
	v := planner.Versions{Target: o.target, MayDowngrade: o.cluster.Spec.AllowDowngrade}
	for i, n := range o.instances {
		if !n.reachable() || !n.member.HasData || (o.state.Quorum && o.state.EntryOf(i) == nil) {
			continue
		}
		if n.probed.Versions == nil {
			if current := n.member.Version(); current != nil {
				v.Members = append(v.Members, *current)
			}
			continue
		}
		v.Members = append(v.Members, n.probed.Versions.Server)
		if c := n.probed.Versions.Cluster; c != nil && (v.Cluster == nil || v.Cluster.LessThan(*c)) {
			v.Cluster = c
		}
	}
	v.Complete = len(v.Members) >= len(o.listed) && o.unreachable(false) == nil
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
