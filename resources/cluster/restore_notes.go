package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/snapshot"
)

// notes say what the operator should know before agreeing. current is the highest revision of a running member, or 0.
func (r *Restore) notes(ctx context.Context, o *observation, current int64) (notes change.Notes) {
	s := r.Snapshot
	for _, warning := range s.Warnings {
		notes.Addf(change.Warning, "%s", warning)
	}
	stranger := r.whyStranger(ctx, o)
	if stranger != "" {
		notes.Addf(change.Warning, "%s", stranger)
	}
	switch when := s.Time.UTC().Format(time.DateTime + " MST"); {
	case s.Survivor != "":
		notes.Addf(change.Remark, "all writes that did not reach member %s will be lost", s.Survivor)
	case stranger != "":
		notes.Addf(change.Remark, "all data that the cluster has now will be lost")
	case current > s.Revision:
		notes.Addf(change.Remark, "all writes after %s will be lost: %s", when, describeRevisions(s.Revision+1, current))
	default:
		notes.Addf(change.Remark, "all writes after %s, which is revision %d, will be lost", when, s.Revision)
	}
	if s.Replayed > 0 {
		notes.Addf(change.Remark, "the change log has only keys and their leases, so users, roles and auth will be as they were at %s",
			s.SnapshotTime.UTC().Format(time.DateTime+" MST"))
	}
	for _, alarm := range s.Alarms {
		caveat := "The snapshot's data may be damaged"
		if alarm == pb.AlarmType_NOSPACE {
			caveat = "The alarm returns if the database is still over its quota"
		}
		notes.Addf(change.Warning, "the snapshot was saved under the %s alarm, which the restore clears. %s", alarm, caveat)
	}
	if slices.ContainsFunc(o.where(isDeclared), func(n *instance) bool { return n.member.Spec.Settings.Bool("enable_v2") }) {
		notes.Addf(change.Warning, "enable_v2 is set, and a snapshot has no keys of the v2 API. All of those will be lost")
	}
	for _, err := range o.hostErrors {
		notes.Addf(change.Warning, "%v\nIf that host has an old member, it cannot join the restored cluster; "+
			"stop it before clients find it", err)
	}
	if running := o.runningElsewhere(ctx); len(running) > 0 {
		notes.Addf(change.Warning, "old members may still run at %s, on hosts that the files do not declare. They may have later writes, and go on as a "+
			"second cluster. Declare those hosts again, so that etcdform sees their members", strings.Join(running, ", "))
	}
	return notes
}

// runningElsewhere returns the peer URLs that the hosts remember, that no instance has, and at which something listens.
func (o *observation) runningElsewhere(ctx context.Context) []string {
	var remembered []string
	seen := o.where(isReachable)
	for _, n := range seen {
		remembered = append(remembered, n.identity.Roster...)
	}
	slices.Sort(remembered)
	remembered = slices.DeleteFunc(slices.Compact(remembered), func(peerURL string) bool {
		return slices.ContainsFunc(seen, func(n *instance) bool {
			return hostOf(n.declaredURL) == hostOf(peerURL) || (n.member.Exists() && hostOf(n.peerURL()) == hostOf(peerURL))
		})
	})
	return slices.Concat(parallel.Map(remembered, func(peerURL string) []string {
		if !seen[0].reaches(ctx, peerURL) {
			return nil
		}
		return []string{peerURL}
	})...)
}

func describeRevisions(first, last int64) string {
	if first == last {
		return fmt.Sprintf("revision %d", first)
	}
	return fmt.Sprintf("revisions %d to %d", first, last)
}

// whyStranger says what shows that the snapshot is not of the cluster on the hosts, or returns "".
func (r *Restore) whyStranger(ctx context.Context, o *observation) string {
	const other = "the snapshot is of another cluster, or of this one before an earlier restore"
	s, name := r.Snapshot, r.Cluster.Spec.Name
	if s.Cluster != "" && s.Cluster != name {
		return fmt.Sprintf("the snapshot is of another cluster: its name is %s, and this one's is %s", s.Cluster, name)
	}
	if s.Survivor != "" || o.midRestore() {
		return ""
	}
	switch ids := o.readIDs(ctx); {
	case ids.cluster == "":
	case s.ClusterID != "" && s.ClusterID != ids.cluster:
		return fmt.Sprintf("%s: its cluster's ID is %s, and this one's is %s", other, s.ClusterID, ids.cluster)
	case s.ClusterID == "" && len(s.Members) > 0 && !slices.ContainsFunc(s.Members, func(m snapshot.Member) bool { return slices.Contains(ids.members, m.ID) }):
		var members []string
		for _, m := range s.Members {
			members = append(members, fmt.Sprintf("%s (%x)", m.Name, m.ID))
		}
		return fmt.Sprintf("%s: the hosts have none of its members, which are %s", other, strings.Join(members, ", "))
	}
	return ""
}
