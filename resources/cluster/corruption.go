package cluster

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/probe"
)

// corruptionSetting matches a flag or a variable that etcd would refuse beside the default checks.
var corruptionSetting = regexp.MustCompile(`(?i)corrupt.check.time|hash.check.enabled|feature.gates`)

// withCorruptionChecks gives a new cluster etcd's checks. A member that has data keeps what it has, and a new member
// follows the others.
func (o *observation) withCorruptionChecks(n *instance, v semver.Version) flags.Settings {
	if slices.ContainsFunc(slices.Concat(n.member.Spec.ExtraFlags, n.member.Spec.Env), corruptionSetting.MatchString) {
		return n.desired.settings
	}
	var existing []flags.Settings
	for _, other := range o.where(hasData) {
		if other == n || !hasData(n) {
			existing = append(existing, other.member.CurrentSettings)
		}
	}
	return n.desired.settings.WithCorruptionChecks(v, existing)
}

// describeCorruption compares the voters' keys. The alarm itself often names no member, or the wrong one.
func (o *observation) describeCorruption(ctx context.Context) string {
	const raised = "the CORRUPT alarm is raised, so etcd takes no writes"
	disarm := "  " + hint.Ctl + " " + hint.Cluster + " " + o.cluster.Spec.Name + " -- alarm disarm"
	voters := o.voters()
	hashes, err := hashKeys(ctx, voters)
	size, _ := o.state.Voters(0)
	if err != nil || len(voters) < size {
		return raised + ". The members' keys cannot be compared until all of them serve: bring them back, then check the status again"
	}
	odd := planner.Outvoted(hashes, size)
	switch len(odd) {
	case 0:
		return raised + ". All members have the same keys now, so turn the alarm off:\n" + disarm
	case len(voters):
		return fmt.Sprintf("%s. The members' keys differ, and no version has a majority. "+
			"Choose the member that you trust, remove the blocks of the others, turn the alarm off, and apply:\n%s", raised, disarm)
	}
	name := voters[odd[0]].name
	return fmt.Sprintf("%s. The keys of %s differ from the majority's. Replace that member, and then check the status again:\n  %s",
		raised, name, o.state.ReplaceCommand(name))
}

// diverges reports whether a majority of the voters agree on other keys than this one has.
func (o *observation) diverges(ctx context.Context, n *instance) bool {
	voters := o.voters()
	hashes, err := hashKeys(ctx, voters)
	size, _ := o.state.Voters(0)
	odd := planner.Outvoted(hashes, size)
	return err == nil && len(odd) < len(voters) && slices.Contains(odd, slices.Index(voters, n))
}

// hashTimeout is shorter than the client's, since status and plan wait for the hashes only to give advice.
const hashTimeout = time.Minute

func hashKeys(ctx context.Context, voters []*instance) ([]etcd.Hash, error) {
	ctx, cancel := context.WithTimeout(ctx, hashTimeout)
	defer cancel()
	var clients []*etcd.Client
	for _, n := range voters {
		clients = append(clients, n.client)
	}
	return probe.Hashes(ctx, clients)
}
