package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/site"
)

func (o *observation) alarmed(alarm pb.AlarmType) bool {
	return slices.ContainsFunc(o.instances, func(n *instance) bool {
		return n.probed.Status != nil && slices.Contains(etcd.Alarms(n.probed.Status), alarm.String())
	})
}

// hashTimeout allows for a read of the whole database.
const hashTimeout = time.Minute

// describeCorruption compares the voters' keys. The alarm itself often names no member, or the wrong one.
func (o *observation) describeCorruption(ctx context.Context) string {
	const raised = "the CORRUPT alarm is raised, so etcd takes no writes"
	disarm := "  " + hint.Ctl + " " + hint.Cluster + " " + o.cluster.Spec.Name + " -- alarm disarm"
	voters := o.where((*instance).votes)
	hashes, err := hashKeys(ctx, voters)
	size, _ := o.state.Voters(0)
	if err != nil || len(voters) < size {
		return raised + ". The members' keys cannot be compared until all of them serve: bring them back, then check the status again"
	}
	var odd []*instance
	for i, n := range voters {
		if alike := len(slices.DeleteFunc(slices.Clone(hashes), func(h uint32) bool { return h != hashes[i] })); alike < planner.Quorum(size) {
			odd = append(odd, n)
		}
	}
	switch len(odd) {
	case 0:
		return raised + ". All members have the same keys now, so turn the alarm off:\n" + disarm
	case len(voters):
		return fmt.Sprintf("%s. The members' keys differ, and no version has a majority. Choose the member that you trust, remove the blocks of the others, turn the alarm off, and apply:\n%s", raised, disarm)
	}
	return fmt.Sprintf("%s. The keys of %s differ from the majority's. Replace that member: run this as root on %s, apply, and check the status again:\n  %s",
		raised, odd[0].name, odd[0].site.Name(), odd[0].member.RenameDataCommand())
}

// hashKeys returns each voter's hash at the newest revision that all of them have.
func hashKeys(ctx context.Context, voters []*instance) ([]uint32, error) {
	ctx, cancel := context.WithTimeout(ctx, hashTimeout)
	defer cancel()
	var revisions []int64
	for _, n := range voters {
		revisions = append(revisions, n.probed.Status.Header.Revision)
	}
	hashes := make([]uint32, len(voters))
	return hashes, site.ForEach(voters, func(n *instance) error {
		answer, err := n.client.HashKV(ctx, n.access.Client.URL, slices.Min(revisions))
		if err == nil {
			hashes[slices.Index(voters, n)] = answer.Hash
		}
		return err
	})
}
