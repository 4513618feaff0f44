package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/raftlog"
	"github.com/etcdform/etcdform/internal/site"
)

// raftFindings are where Raft disagrees with the member list, or would after a restart. Both come from the update of
// a learner, which earlier releases of etcdform made.
type raftFindings struct {
	// voteless are listed as voters, and are learners to some member.
	voteless []uint64
	// unsafeLog is State.UnsafeLog.
	unsafeLog bool
}

// add takes in what one member's files say about the listed voters.
func (f *raftFindings) add(m raftlog.Membership, voters []uint64) {
	// A member that has been a voter throughout keeps a replay from ending with none.
	steady := slices.ContainsFunc(voters, func(id uint64) bool { return !slices.Contains(m.Joined, id) })
	unsafe := len(m.Updated) > 0 && !steady
	f.unsafeLog = f.unsafeLog || unsafe
	for _, id := range voters {
		// The Raft snapshot that ends an unsafe log also shows whether a vote is lost.
		if slices.Contains(m.Learners, id) || (slices.Contains(m.Updated, id) && !unsafe) {
			f.voteless = append(f.voteless, id)
		}
	}
}

// readRaft observes once in a run, and not at a cluster that has only its initial members.
func (o *observation) readRaft(ctx context.Context) raftFindings {
	var voters []uint64
	joined := false
	for _, e := range o.state.Entries {
		if !e.Learner {
			initial := slices.ContainsFunc(e.PeerURLs, func(peerURL string) bool { return e.ID == initialMemberID(peerURL, o.token) })
			voters, joined = append(voters, e.ID), joined || !initial
		}
	}
	if o.cluster.raft == nil && o.state.Quorum && joined {
		var mu sync.Mutex
		o.cluster.raft = &raftFindings{}
		if err := site.ForEach(o.where(func(n *instance) bool { return n.votes() && n.member.HasData }), func(n *instance) error {
			membership, err := n.member.Log().Membership(ctx)
			mu.Lock()
			defer mu.Unlock()
			o.cluster.raft.add(membership, voters)
			return err
		}); err != nil {
			o.notes.Addf(change.Warning, "could not check that Raft's voters are those in the member list: %v", err)
		}
	}
	if o.cluster.raft == nil {
		return raftFindings{}
	}
	return *o.cluster.raft
}

// Advice for the findings, in status and in plans.
const (
	votelessAdvice = "it is listed as a voter, but has no vote or loses it at the next restart, " +
		"because its peer URL was changed while it was a learner: apply replaces it"
	unsafeLogAdvice = "the members may never start again once they stop, because a peer URL was changed while its member was a learner: " +
		"apply repairs this with no restart, so run it before anything else"
)

const (
	// largestDefaultSnapshotCount is that of etcd up to 3.5.
	largestDefaultSnapshotCount = 100_000
	entriesPerBatch             = 2000
)

// forceRaftSnapshot fills the log until each voter has taken a Raft snapshot, for which etcd has no call. A listing of
// the alarms goes through the log, and changes no key and no revision.
func (o *observation) forceRaftSnapshot(ctx context.Context) error {
	voters := o.where(func(n *instance) bool { return n.votes() && n.member.HasData })
	var since uint64
	limit := int64(largestDefaultSnapshotCount)
	for _, n := range voters {
		count, _ := strconv.ParseInt(n.member.CurrentSettings.Text("snapshot_count"), 10, 64) // unset is zero
		since, limit = max(since, n.probed.Status.RaftIndex), max(limit, count)
	}
	o.cluster.raft = nil
	for written := int64(0); written <= limit+2*entriesPerBatch; written += entriesPerBatch {
		var err error
		voters = slices.DeleteFunc(voters, func(n *instance) bool {
			index, readErr := n.member.Log().SnapshotIndex(ctx)
			err = cmp.Or(err, readErr)
			return index >= since
		})
		if err != nil || len(voters) == 0 {
			return err
		}
		change.Report(ctx, change.Progress{Text: "waiting for a Raft snapshot on " + voters[0].Label()})
		if err := writeEmptyEntries(ctx, voters[0].client); err != nil {
			return fmt.Errorf("member %s: %s", voters[0].Label(), etcd.Reason(err))
		}
	}
	return fmt.Errorf("member %s took no Raft snapshot in %d entries", voters[0].Label(), limit)
}

func writeEmptyEntries(ctx context.Context, c *etcd.Client) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(50)
	for range entriesPerBatch {
		group.Go(func() error {
			_, err := c.AlarmList(ctx)
			return err
		})
	}
	return group.Wait()
}
