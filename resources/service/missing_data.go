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
	"github.com/etcdform/etcdform/internal/spec"
)

// errDataMissing stands for a refusal whose remedy depends on the other members.
var errDataMissing = errors.New("the member's data is missing")

// explainMissingData gives each member that has lost its data the gentlest remedy
// that can work.
func explainMissingData(ctx context.Context, group []*observation) {
	parallel.Each(group, func(_ int, l *observation) {
		if errors.Is(l.err, errDataMissing) {
			l.err = change.DataMissing.Errorf(change.Refused,
				"%s has run before, but its data in %s is missing. If the disk is not mounted, mount it. Otherwise %s",
				l.member.Spec.NodeName(), l.desired.DataDir, l.missingDataRemedy(ctx, group))
		}
	})
}

func (l *observation) missingDataRemedy(ctx context.Context, group []*observation) string {
	view := l.peers().WithServing(ctx, l.access)
	peerURLs := strings.Join(spec.URLs(l.member.Spec.Settings, "initial_advertise_peer_urls"), ",")
	name, hasQuorum := l.member.Spec.NodeName(), view.HasQuorum()
	survivors := l.survivors(view, group)
	// Discovery leaves the other members unknown.
	discovers := slices.ContainsFunc([]string{"discovery", "discovery_endpoints", "discovery_srv"}, l.member.Spec.Settings.Has)
	switch self := view.Self(); {
	case hasQuorum && self == nil:
		return fmt.Sprintf("run `etcdctl member add %s --peer-urls=%s`, since its cluster no longer lists it, then apply again", name, peerURLs)
	case hasQuorum:
		return fmt.Sprintf("run `etcdctl member remove %x` and `etcdctl member add %s --peer-urls=%s`, then apply again", self.ID, name, peerURLs)
	case len(survivors) == 0 && (view.Listed || !discovers):
		return l.lastRemedy(peerURLs)
	case view.Listed && len(survivors) < view.Quorum():
		return fmt.Sprintf(`set force_new_cluster = true on %s, since too few members have data for a quorum. Give every other member action = "stop", and apply. `+
			"Then take both settings out, and add the other members again on empty data directories", survivors[0])
	}
	return `start the other members, and apply again: they may have the data, but no quorum answers. To start them from these files, give this member action = "stop" for one apply. ` +
		`Its initial_cluster must name them. If no member has its data, see "The guard" in docs/services.md`
}

// survivors names the other voters that have their data, or may have it.
func (l *observation) survivors(view probe.View, group []*observation) (names []string) {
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
		if other != l && (other.member == nil || other.member.HasData) && !slices.ContainsFunc(view.Peers, other.service.is) {
			names = append(names, other.service.Spec.NodeName())
		}
	}
	return names
}

func (l *observation) lastRemedy(peerURLs string) string {
	cluster := l.member.Spec.Settings.List("initial_cluster")
	if len(cluster) == 0 {
		for u := range strings.SplitSeq(peerURLs, ",") {
			cluster = append(cluster, l.member.Spec.NodeName()+"="+u)
		}
	}
	options := fmt.Sprintf("--name=%s --data-dir=%s --initial-cluster=%s --initial-advertise-peer-urls=%s",
		l.member.Spec.NodeName(), l.desired.DataDir, strings.Join(cluster, ","), peerURLs)
	if l.desired.WALDir != "" {
		options += " --wal-dir=" + l.desired.WALDir
	}
	return fmt.Sprintf("restore a snapshot, since no other member has the data: move away what is left of it, run `etcdutl snapshot restore FILE %s`, and apply again. "+
		"Or start with no keys: apply with "+hint.RecreateEmpty+" %s", options, l.member.Spec.Name)
}
