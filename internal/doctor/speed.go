package doctor

import (
	"fmt"
	"time"

	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/status"
)

// The limits are those of etcd's own alert rules.
const (
	logSyncLimit   = 500 * time.Millisecond
	commitLimit    = 250 * time.Millisecond
	roundTripLimit = 150 * time.Millisecond
)

func speed(f facts) (found []status.Finding) {
	const diskAdvice = "Stop what else uses that disk, or move the member to a faster one."
	for _, m := range f.members {
		if m.unmeasured != nil {
			found = append(found, f.notChecked(m.name, "the metrics of "+m.name, m.unmeasured))
		}
		if m.after == nil {
			continue
		}
		add := func(code status.FindingCode, isError bool, h histogram, limit time.Duration, summary, what, advice string) {
			if evidence, over := h.exceeds(limit); over {
				found = append(found, status.Finding{
					Code: code, Severity: severity(isError), Subject: m.name, Summary: summary, Advice: advice, Command: f.again(),
					Evidence: fmt.Sprintf("%s: %s. The limit is %s", what, evidence, limit),
				})
			}
		}
		slowDisk := fmt.Sprintf("member %s has a slow disk on %s", m.name, m.host)
		syncs, commits := m.after.logSync.since(m.before.logSync), m.after.commit.since(m.before.commit)
		add(status.SlowLogSync, true, syncs, logSyncLimit, slowDisk, "syncs of its log in "+f.Duration.String(), diskAdvice)
		add(status.SlowCommit, false, commits, commitLimit, slowDisk, "commits of its database in "+f.Duration.String(), diskAdvice)
		for _, peer := range f.members {
			if peer.after != nil && !justReturned(f.now, m.after, peer.after) {
				slowNetwork := fmt.Sprintf("the network from %s to %s is slow", m.name, peer.name)
				add(status.SlowPeer, false, m.roundTrips[peer.id], roundTripLimit, slowNetwork, "recent round trips", "Repair the network between their hosts.")
			}
		}
	}
	return found
}

// justReturned reports whether a member may still remember its peer's outage. etcd notes a moving average of the round
// trips, in which a probe that has waited for a host to boot lasts for minutes.
func justReturned(now time.Time, member, peer *sample) bool {
	const together, fading = 10, 4 * time.Minute
	return peer.started > member.started+together && now.Sub(time.Unix(peer.started, 0)) < fading
}

// raft names no cause, since slow disks, a slow network and a lack of processor time all lead here.
func raft(f facts) (found []status.Finding) {
	var committed, changes int64
	var witness string
	for _, m := range f.members {
		if m.after == nil {
			continue
		}
		committed = max(committed, m.before.committed)
		if m.after.leaderChanges-m.before.leaderChanges > changes {
			changes, witness = m.after.leaderChanges-m.before.leaderChanges, m.name
		}
	}
	add := func(code status.FindingCode, subject, member, summary, evidence string) {
		found = append(found, status.Finding{
			Code: code, Severity: status.Warning, Subject: subject, Summary: summary, Evidence: evidence, Command: f.command(hint.Logs + " " + member),
		})
	}
	if changes > 0 {
		add(status.LeaderChanges, "", witness, "the leader has changed", fmt.Sprintf("new leaders that %s saw in %s: %d", witness, f.Duration, changes))
	}
	for _, m := range f.members {
		if m.after == nil {
			continue
		}
		if failed := m.after.failedProposals - m.before.failedProposals; failed > 0 {
			add(status.FailedProposals, m.name, m.name, "writes through "+m.name+" fail", fmt.Sprintf("proposals that failed in %s: %d", f.Duration, failed))
		}
		if behind := committed - m.after.applied; behind > 0 {
			add(status.MemberLags, m.name, m.name, "member "+m.name+" lags behind",
				fmt.Sprintf("entries that were committed %s ago, and that it has not applied: %d", f.Duration, behind))
		}
	}
	return found
}
