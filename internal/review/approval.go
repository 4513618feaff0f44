package review

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
)

// An Approval answers whether a plan has a change.
type Approval struct {
	plan   Plan
	blocks map[string][]Change
}

// Approve indexes a plan.
func Approve(plan Plan) *Approval {
	a := &Approval{plan: plan, blocks: map[string][]Change{}}
	for _, c := range plan.Changes {
		a.blocks[c.Address] = append(a.blocks[c.Address], c)
	}
	return a
}

// Objection says why a change may not be made, or returns "". Before the run's first change, a key must also have the
// revision that it was planned at. Later it need not: the plan could not read the keys of a cluster that was stopped.
func (a *Approval) Objection(c Change, first bool) string {
	shown := a.blocks[c.Address]
	at := slices.IndexFunc(shown, func(s Change) bool { return s.Kind == c.Kind && s.Subject == c.Subject })
	switch {
	case at >= 0:
		return cmp.Or(keyObjection(shown[at], c, first), rightsObjection(shown[at], c))
	case isPartOf(shown, c):
		return ""
	}
	return c.Summary
}

func keyObjection(shown, c Change, first bool) string {
	var objections []string
	for key, revision := range c.Keys {
		if planned, known := shown.Keys[key]; !known {
			objections = append(objections, fmt.Sprintf("%s %s", strings.TrimSuffix(string(c.Kind), "_key"), key))
		} else if first && revision > planned {
			objections = append(objections, "overwrite a newer value of "+key)
		}
	}
	slices.Sort(objections)
	if len(objections) > 1 {
		return fmt.Sprintf("%s (and %d more)", objections[0], len(objections)-1)
	}
	return strings.Join(objections, "")
}

func rightsObjection(shown, c Change) string {
	unshown := slices.DeleteFunc(slices.Clone(c.Rights), func(right string) bool { return slices.Contains(shown.Rights, right) })
	if len(unshown) == 0 {
		return ""
	}
	return fmt.Sprintf("%s (%s)", c.Summary, strings.Join(unshown, ", "))
}

// isPartOf reports whether a change that was not shown belongs to one that was. A plan shows some steps as one line
// whose parts appear only after a kill, and it cannot know which member will lead.
func isPartOf(shown []Change, c Change) bool {
	has := func(kinds ...change.Kind) bool {
		return slices.ContainsFunc(shown, func(s Change) bool { return slices.Contains(kinds, s.Kind) })
	}
	// forEachMember reports whether every member that c names is in some change that was shown.
	forEachMember := func(counts func(Change) bool) bool {
		return !slices.ContainsFunc(change.Members(c.Subject), func(member string) bool {
			return !slices.ContainsFunc(shown, func(s Change) bool { return counts(s) && slices.Contains(change.Members(s.Subject), member) })
		})
	}
	switch c.Kind {
	case change.Wait, change.RaftSnapshot:
		return true
	case change.TransferLeadership:
		return has(change.Restart, change.TakeOver, change.MoveData, change.RemoveMember, change.Drain)
	case change.IssueCertificate:
		return has(change.RotateCA)
	case change.ReplaceUser:
		// Root's password cannot be checked while auth is off, so root is made again.
		return has(change.EnableAuth)
	case change.SetUser:
		// A user that is half made again only lacks roles.
		return has(change.ReplaceUser) && !slices.ContainsFunc(c.Rights, func(right string) bool { return strings.HasPrefix(right, change.Revoked) })
	case change.Join:
		return forEachMember(func(s Change) bool { return s.Kind == change.Bootstrap })
	case change.Start:
		return forEachMember(func(s Change) bool {
			return s.Kind == change.Bootstrap || s.Kind == change.Join || s.Kind == change.Start || s.Kind == change.MoveData ||
				(s.Kind == change.Restart && c.Resumes)
		})
	case change.Configure, change.SetAccess, change.RemoveFile:
		switch {
		case !strings.Contains(c.Subject, ": "):
			// The block has one member, or none.
			return len(shown) > 0
		case strings.HasSuffix(c.Subject, "/cluster.json") && has(change.AddLearner, change.Promote, change.RemoveMember, change.Restart, change.TakeOver):
			return true
		case has(change.RotateCA, change.Revoke, change.Downgrade, change.CancelDowngrade), c.Kind == change.RemoveFile && has(change.Snapshot):
			return true
		}
		return forEachMember(func(Change) bool { return true })
	}
	return false
}

// Troubled reports whether a block had a problem in the plan too.
func (a *Approval) Troubled(address string) bool { return slices.Contains(a.plan.Troubled, address) }

// Differences lists how a cluster has changed since the plan.
func (a *Approval) Differences(now Cluster) (differences []string) {
	var then Cluster
	if at := slices.IndexFunc(a.plan.Clusters, func(c Cluster) bool { return c.Address == now.Address }); at >= 0 {
		then = a.plan.Clusters[at]
	}
	if then.Identity != "" && now.Identity != "" && now.Identity != then.Identity {
		return []string{"it has been created again, or restored from a snapshot"}
	}
	for _, id := range now.Foreign {
		if !slices.Contains(then.Foreign, id) {
			differences = append(differences, "it has a new member, "+id+", which is not in the files")
		}
	}
	for _, alarm := range now.Alarms {
		if !slices.Contains(then.Alarms, alarm) {
			differences = append(differences, "the "+alarm+" alarm has been raised")
		}
	}
	return differences
}
