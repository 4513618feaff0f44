package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/sh"
	"github.com/etcdform/etcdform/providers"
)

func (o *observation) planStart(ctx context.Context) error {
	service := o.desired.Service
	hasData, err := providers.HasData(ctx, o.member.Machine, service)
	if err != nil {
		return err
	}
	start := change.Change{Kind: change.Start, Subject: service.Unit, Summary: "start " + service.Unit}
	start.Do = func(ctx context.Context) error { return o.member.Manager.Start(ctx, service) }
	if !hasData && !o.access.Proxy {
		if start, err = o.planEmptyStart(ctx, start); err != nil {
			return err
		}
		start.Kind = change.Bootstrap
		if o.joins {
			start.Kind = change.Join
		}
	}
	do := start.Do
	start.Do = func(ctx context.Context) error {
		err := do(ctx)
		o.service.restarted = true
		o.service.starting.Store(err == nil)
		return err
	}
	o.changes = slices.Concat(o.changes, o.define, []change.Change{start})
	o.starts = true
	return nil
}

// planEmptyStart lets a member start without data only where that cannot create
// its cluster a second time, or bring back a voter that has forgotten its votes.
func (o *observation) planEmptyStart(ctx context.Context, start change.Change) (change.Change, error) {
	view, service := o.peers(), o.desired.Service
	self := view.Self()
	switch {
	case view.Listed && self != nil && self.Name == "":
		joining, err := o.member.Render(ctx, o.desired.Etcd, probe.JoinSettings(o.member.Spec.Settings, view), nil)
		if err != nil {
			return start, err
		}
		service, o.joins = joining.Service, true
		start.Summary += " as the new member that its cluster awaits"
	case view.Listed && self != nil && self.Served():
		return start, errDataMissing
	case !o.member.State.Guarded:
		return start, nil
	case o.service.RecreateEmpty:
		start.Summary += " on an empty data directory, as " + hint.RecreateEmpty + " asks"
	default:
		return start, errDataMissing
	}
	start.Do = func(ctx context.Context) error {
		if err := errors.Join(o.member.Stop(ctx), o.member.RenameData(ctx, service)); err != nil {
			return err
		}
		// The guard stays until the definition is the one that may start empty.
		if err := o.member.Redefine(ctx, service); err != nil {
			return err
		}
		if err := o.member.Manager.Guard(ctx, service, false); err != nil {
			return err
		}
		return o.member.Manager.Start(ctx, service)
	}
	return start, nil
}

// planForce gives force_new_cluster its one effect.
func (o *observation) planForce(ctx context.Context) (bool, error) {
	switch done := o.member.Description != nil && o.member.Description.Forced; {
	case !o.member.Spec.Settings.Bool("force_new_cluster"):
		return false, nil
	case !o.member.HasData || done || (o.member.State.Running && o.unready == nil && o.peers().Size() == 1):
		o.notes.Addf(change.Warning, "force_new_cluster has nothing to do, and is not passed to etcd: remove it from the files")
		return false, nil
	}
	view := o.peers().WithServing(ctx, o.access)
	if view.HasQuorum() && view.Size() > 1 {
		return false, change.Refuse("force_new_cluster would split a cluster that has a quorum: remove it from the files")
	}
	forced, err := o.member.Render(ctx, o.desired.Etcd, o.member.Spec.Settings, nil)
	if err != nil {
		return false, err
	}
	o.unready = nil
	o.changes = append(o.changes, change.Change{
		Kind: change.ForceNewCluster, Subject: forced.Unit,
		Summary: "start " + forced.Unit + " once with force_new_cluster, as the only member of its cluster",
		Diff:    o.member.RestartDiff(o.desired.Service, o.define),
		Do:      func(ctx context.Context) error { return o.member.ForceNew(ctx, forced.Service, o.desired.Service) },
	})
	return true, nil
}

// errDataMissing stands for a refusal whose remedy depends on the other members.
var errDataMissing = errors.New("the member's data is missing")

// explainMissingData gives each member that has lost its data the gentlest remedy
// that can work.
func explainMissingData(ctx context.Context, group []*observation) {
	parallel.Each(group, func(_ int, o *observation) {
		if errors.Is(o.err, errDataMissing) {
			o.err = change.DataMissing.Errorf(change.Refused,
				"%s has run before, but its data in %s is missing. If the disk is not mounted, mount it. Otherwise %s",
				o.member.Spec.NodeName(), o.desired.DataDir, o.missingDataRemedy(ctx, group))
		}
	})
}

func (o *observation) missingDataRemedy(ctx context.Context, group []*observation) string {
	view := o.peers().WithServing(ctx, o.access)
	peerURLs := strings.Join(o.member.Spec.Settings.URLs("initial_advertise_peer_urls"), ",")
	name, hasQuorum := o.member.Spec.NodeName(), view.HasQuorum()
	survivors := o.survivors(view, group)
	joiners := slices.DeleteFunc(slices.Clone(group), func(other *observation) bool { return !other.joins })
	// Discovery leaves the other members unknown.
	discovers := slices.ContainsFunc([]string{"discovery", "discovery_endpoints", "discovery_srv"}, o.member.Spec.Settings.Has)
	switch self := view.Self(); {
	case hasQuorum && self == nil:
		return fmt.Sprintf("run `etcdctl member add %s --peer-urls=%s`, since its cluster no longer lists it, then apply again", name, peerURLs)
	case hasQuorum:
		return fmt.Sprintf("run `etcdctl member remove %x` and `etcdctl member add %s --peer-urls=%s`, then apply again", self.ID, name, peerURLs)
	case len(survivors) == 0 && (view.Listed || !discovers):
		return o.lastRemedy(peerURLs)
	case view.Listed && len(survivors)+len(joiners) < view.Quorum():
		return fmt.Sprintf(`set force_new_cluster = true on %s, since too few members have data for a quorum. `+
			`Give every other member action = "stop", and apply. `+
			"Then take both settings out, and add the other members again, one to each apply, on empty data directories", survivors[0])
	}
	return `start the other members, and apply again: they may have the data, but no quorum answers. ` +
		`To start them from these files, give this member action = "stop" for one apply. ` +
		`Its initial_cluster must name them. If no member has its data, see "Missing data" in docs/reference/services.md`
}

// survivors names the other voters that have their data, or may have it.
func (o *observation) survivors(view probe.View, group []*observation) (names []string) {
	if view.Listed && !slices.ContainsFunc(view.Peers, probe.Peer.Served) {
		// The cluster has never had a quorum, and so holds nothing.
		return nil
	}
	for _, p := range view.Peers {
		empty := slices.ContainsFunc(group, func(other *observation) bool {
			return other.service.is(p) && other.member != nil && !other.member.HasData && !other.member.State.Running
		})
		if !p.Self && !p.Learner && !empty {
			names = append(names, p.Label())
		}
	}
	if view.Listed {
		return names
	}
	// The first member's initial_cluster may leave out those that joined later.
	for _, other := range group {
		if other != o && (other.member == nil || other.member.HasData) && !slices.ContainsFunc(view.Peers, other.service.is) {
			names = append(names, other.service.Spec.NodeName())
		}
	}
	return names
}

func (o *observation) lastRemedy(peerURLs string) string {
	cluster := o.member.Spec.Settings.List("initial_cluster")
	if len(cluster) == 0 {
		for u := range strings.SplitSeq(peerURLs, ",") {
			cluster = append(cluster, o.member.Spec.NodeName()+"="+u)
		}
	}
	options := fmt.Sprintf("--name=%s --data-dir=%s --initial-cluster=%s --initial-advertise-peer-urls=%s",
		o.member.Spec.NodeName(), sh.QuoteIfNeeded(o.desired.DataDir), strings.Join(cluster, ","), peerURLs)
	if o.desired.WALDir != "" {
		options += " --wal-dir=" + sh.QuoteIfNeeded(o.desired.WALDir)
	}
	return fmt.Sprintf("restore a snapshot, since no other member has the data: "+
		"move away what is left of it, run `etcdutl snapshot restore FILE %s`, and apply again. "+
		"Or start with no keys: apply with "+hint.RecreateEmpty+" %s", options, o.member.Spec.Name)
}
