package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/status"
)

// health restates the status, whose texts have the advice.
func health(f facts) (found []status.Finding) {
	if f.Status.Healthy {
		return nil
	}
	for _, problem := range f.Status.Problems {
		found = append(found, status.Finding{
			Code: status.ClusterUnhealthy, Severity: status.Error, Summary: "the cluster is unhealthy", Evidence: problem, Command: f.command(hint.Status),
		})
	}
	for _, m := range f.Status.Members {
		finding := status.Finding{
			Code: status.MemberUnhealthy, Severity: status.Error, Subject: m.Name, Summary: fmt.Sprintf("member %s is %s", m.Name, m.Health),
			Evidence: cmp.Or(m.Detail, "it does not run on "+m.Host), Command: f.command(hint.Status),
		}
		switch {
		case m.Health == status.Healthy:
			continue
		case slices.Contains(m.Alarms, "NOSPACE"):
			finding.Command = f.command(hint.Defrag)
		case m.Health == status.Drained:
			finding.Code, finding.Severity, finding.Command = status.MemberDrained, status.Warning, f.command(hint.Resume+" "+m.Name)
			finding.Evidence = "it stays stopped on " + m.Host + ", so the cluster survives one failure less"
		case m.Health == status.Stopped:
			finding.Command = hint.Apply
		case m.Health == status.Absent:
			// The cluster may be lost, and an apply would then create an empty one.
			finding.Command = hint.Plan
		case m.Health == status.NoQuorum:
			finding.Summary = fmt.Sprintf("member %s has no quorum", m.Name)
		case m.Health == status.Unhealthy && len(m.Alarms) == 0:
			finding.Command = f.command(hint.Logs + " " + m.Name)
		}
		found = append(found, finding)
	}
	if len(found) == 0 {
		found = append(found, status.Finding{
			Code: status.ClusterUnhealthy, Severity: status.Error, Summary: "the cluster is unhealthy",
			Evidence: "no member has confirmed a quorum", Command: f.command(hint.Status),
		})
	}
	return found
}

func keys(f facts) (found []status.Finding) {
	if f.unhashed != nil {
		return []status.Finding{f.notChecked("", "the members' keys", f.unhashed)}
	} else if !slices.ContainsFunc(f.hashes, func(h etcd.Hash) bool { return h != f.hashes[0] }) {
		return nil
	}
	var revision int64
	var list []string
	for i, h := range f.hashes {
		revision = max(revision, h.Revision)
		if h == (etcd.Hash{}) {
			list = append(list, f.hashed[i].name+" lacks that revision")
		} else {
			list = append(list, fmt.Sprintf("%s has the hash %d", f.hashed[i].name, h.Sum))
		}
	}
	finding := status.Finding{Code: status.DataDiffers, Severity: status.Error, Evidence: fmt.Sprintf("at revision %d, %s", revision, strings.Join(list, ", "))}
	odd := planner.Outvoted(f.hashes, f.voters())
	if len(odd) == len(f.hashes) {
		finding.Summary, finding.Command = "the members have different data, and no version has a majority", hint.Apply
		finding.Advice = "Bring back any member that is down, and check again. " +
			"Otherwise keep only the block of the member that you trust, and add the others again afterwards."
		return []status.Finding{finding}
	}
	for _, at := range odd {
		name := f.hashed[at].name
		finding.Subject, finding.Summary = name, fmt.Sprintf("member %s has different data than the majority", name)
		finding.Command = f.command(hint.Replace + " " + name)
		if f.Server.Cluster == nil {
			finding.Advice, finding.Command = "Stop that member and rename its data directory. The next apply then says how it joins again.", hint.Apply
		}
		found = append(found, finding)
	}
	return found
}

func versions(f facts) (found []status.Finding) {
	affected := map[string][]string{}
	var bugs []member.DataBug
	for _, m := range f.members {
		if m.version == nil {
			continue
		}
		if bug, has := member.DataBugOf(*m.version); has {
			affected[bug.Fact] = append(affected[bug.Fact], m.name)
			if !slices.Contains(bugs, bug) {
				bugs = append(bugs, bug)
			}
		}
	}
	for _, bug := range bugs {
		names := strings.Join(affected[bug.Fact], ", ")
		found = append(found, status.Finding{
			Code: status.DataBug, Severity: severity(bug.Unfit), Subject: names, Summary: bug.Fact, Evidence: "it runs on " + names,
			Advice: "Set version in the files, to " + bug.Advice + ".", Command: hint.Apply,
		})
	}
	return found
}

// corruptionChecks is quiet where the files have chosen, and for services, which get no defaults.
func corruptionChecks(f facts) []status.Finding {
	var lines, names []string
	for _, m := range f.members {
		if m.version != nil && !m.settings.ChecksCorruption() && !m.declared.MentionsCorruptionChecks() {
			lines, names = flags.CorruptionChecksFor(*m.version), append(names, m.name)
		}
	}
	if len(names) == 0 || f.Server.Cluster == nil {
		return nil
	}
	return []status.Finding{{
		Code: status.NoCorruptionChecks, Severity: status.Warning, Summary: "etcd does not check its members for corruption",
		Evidence: "no periodic check is on for " + strings.Join(names, ", "),
		Advice:   "Add these to the etcd_cluster block, which restarts one member at a time:\n  " + strings.Join(lines, "\n  "), Command: hint.Apply,
	}}
}

func layout(f facts) (found []status.Finding) {
	if size := f.voters(); size > 0 && size%2 == 0 {
		found = append(found, status.Finding{
			Code: status.EvenSize, Severity: status.Warning, Summary: "the cluster has an even number of members",
			Evidence: fmt.Sprintf("%d members survive no more failures than %d", size, size-1),
			Advice:   "Add a member block, or remove one.", Command: hint.Apply,
		})
	}
	for i, m := range f.members {
		onMachine := func(other *memberFacts) bool { return other.machine == m.machine }
		var names []string
		for _, other := range f.members {
			if onMachine(other) {
				names = append(names, other.name)
			}
		}
		if len(names) < 2 || slices.IndexFunc(f.members, onMachine) != i {
			continue
		}
		found = append(found, status.Finding{
			Code: status.SharedHost, Severity: status.Warning, Subject: m.host, Summary: "members share a host",
			Evidence: fmt.Sprintf("%s are on %s. If that fails, %d of %d voters are left, and %d are needed",
				strings.Join(names, ", "), m.host, max(0, f.voters()-len(names)), f.voters(), planner.Quorum(f.voters())),
			Advice: "Give each member its own host, with on.", Command: hint.Apply,
		})
	}
	return found
}
