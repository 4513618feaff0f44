package cluster

import (
	"context"
	"errors"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/preflight"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
)

// checkHosts refuses a plan that a host would fail halfway. It checks the members that the plan starts, and of the others only the files
// that it writes. Once the run has prepared the hosts or taken a step, all have been checked, so it checks again only for the next step.
func (o *observation) checkHosts(ctx context.Context) error {
	starts := []planner.Kind{
		planner.Bootstrap, planner.Start, planner.Restart, planner.TakeOver, planner.MoveData, planner.RestartAll, planner.AddLearner, planner.Join,
	}
	var starting []*instance
	first, checked := true, o.cluster.stepped || o.cluster.prepared
	o.state.Forecast(func(_ planner.State, step planner.Step) {
		if slices.Contains(starts, step.Kind) && (first || !checked) {
			for _, at := range step.Instances {
				starting = append(starting, o.instances[at])
			}
		}
		first = false
	})
	declared := o.where(isDeclared)
	err := site.ForEach(declared, func(n *instance) error {
		_, wasBlocked := o.cluster.blocked.Load(n.name)
		if !slices.Contains(starting, n) && !wasBlocked && (checked || !o.awaitsStart(n)) {
			return preflight.CheckWrites(ctx, n.site, preflight.Written(n.desired.prepare))
		}
		err := o.checkStart(ctx, n)
		state := &o.state.Instances[slices.Index(o.instances, n)]
		if change.ClassOf(err) != change.Refused || o.state.Action != "" || !state.RanBefore || state.Running {
			return err
		}
		// A member that is down already must not keep the others from starting.
		state.Blocked, n.desired.blocked, n.desired.prepare = true, err, nil
		o.cluster.blocked.Store(n.name, true)
		return nil
	})
	othersMayRun := o.state.Exists() && slices.ContainsFunc(declared, func(n *instance) bool { return n.desired.blocked == nil })
	if err != nil || !othersMayRun {
		return errors.Join(err, o.blocked())
	}
	return nil
}

// blocked says why the members that the run leaves down cannot start.
func (o *observation) blocked() error {
	return site.ForEach(o.instances, func(n *instance) error { return n.desired.blocked })
}

// awaitsStart reports whether the files ask for a start, which the planner may hold back. The host may be the very reason for that, as when
// a disk that is not mounted passes for lost data.
func (o *observation) awaitsStart(n *instance) bool {
	state := o.state.Instances[slices.Index(o.instances, n)]
	if o.state.Action != "" || state.Drained {
		return false
	}
	// With auto_restart off, the operator's restart uses the definition that is written now.
	return !state.Running || (n.desired.stale != "" && (n.member.Spec.AutoRestart || len(n.desired.define) > 0))
}

func (o *observation) checkStart(ctx context.Context, n *instance) error {
	if n.desired.unmoved != nil {
		// The member starts as it was, and the plan ends with the refusal to move its data.
		return nil
	}
	options := member.StartOptions{Changes: slices.Concat(n.desired.prepare, n.desired.define), DataSpace: logSpace}
	for _, other := range o.where(isReachable) {
		if other.votes() {
			// The leader's snapshot arrives beside the database that it replaces.
			options.DataSpace = max(options.DataSpace, logSpace+2*other.probed.Status.DbSize)
		}
		if other.declared == nil && other.site == n.site {
			options.Leaving = append(options.Leaving, other.member.Current.Unit)
		}
	}
	notes, err := n.member.CheckStart(ctx, n.desired.service(), options)
	n.desired.notes = append(n.desired.notes, notes...)
	return errors.Join(err, o.checkNames(ctx, n))
}

// warnOfClosedPorts is for listen URLs in the files that leave out the port that the member advertises.
func (n *instance) warnOfClosedPorts() {
	listeners := spec.Listeners(n.desired.settings)
	check := func(setting string, port int) {
		if !slices.ContainsFunc(listeners, func(l spec.Listener) bool { return l.Setting == setting && l.Port == port }) {
			n.desired.notes.Addf(change.Warning, "member %s: %s does not have port %d, which the member advertises. "+
				"Unless the host forwards that port, set %s to the one that it listens on", n.Label(), setting, port, spec.PortAttributes[setting])
		}
	}
	if n.declared.Bridged() {
		return
	}
	if !n.member.Spec.Settings.Has("advertise_client_urls") {
		check("listen_client_urls", n.declared.ClientPort)
	}
	check("listen_peer_urls", n.declared.PeerPort)
}

// checkNames has a member with a new peer URL and the other members resolve each other's names. Any other start needs only a majority of
// its peers, and must not wait for DNS to be repaired.
func (o *observation) checkNames(ctx context.Context, n *instance) error {
	peers := o.where(func(other *instance) bool {
		return other.declared != nil && (other != n || n.declared.ListenAddress == "")
	})
	var urls []string
	for _, peer := range peers {
		urls = append(urls, peer.declaredURL)
	}
	err := preflight.CheckNames(ctx, n.site, urls...)
	if n.member.HasData && n.peerURL() == n.declaredURL {
		if err != nil {
			n.desired.notes.Addf(change.Warning, "%v", err)
		}
		return nil
	}
	// A peer without data resolves all names for its own start.
	for _, peer := range peers {
		if peer.member.HasData && peer.site != n.site {
			err = errors.Join(err, preflight.CheckNames(ctx, peer.site, n.declaredURL))
		}
	}
	return err
}
