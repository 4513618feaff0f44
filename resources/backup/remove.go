package backup

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/site"
)

// Destroy implements change.Resource. Snapshots stay even when data is deleted.
func (b *Timers) Destroy(ctx context.Context, _ bool) (plan change.Plan) {
	b.planRemovals(ctx, &plan, true)
	if len(plan.Changes) > 0 {
		plan.Notef(b.Address, change.Remark, "the snapshots in %s are kept", b.Directory)
	}
	return plan
}

// planRemovals removes the timers of former members, or all timers.
func (b *Timers) planRemovals(ctx context.Context, plan *change.Plan, destroying bool) {
	changes, errs := make([][]change.Change, len(b.Sites)), make([]error, len(b.Sites))
	parallel.Each(b.Sites, func(i int, on *site.Site) { changes[i], errs[i] = b.removalsOn(ctx, on, destroying) })
	for i, on := range b.Sites {
		plan.Add(b.Address, on.Name(), changes[i]...)
		switch {
		case errs[i] == nil:
		case destroying && len(b.membersOn(on)) > 0:
			plan.Fail(b.Address, fmt.Errorf("%s: %w", on.Name(), errs[i]))
		default:
			plan.Notef(b.Address, change.Warning, "cannot list the timers of former members on %s: %v", on.Name(), errs[i])
		}
	}
}

func (b *Timers) membersOn(on *site.Site) (names []string) {
	for _, m := range b.ClusterSpec.Members {
		if b.Hosts[m.Spec.Host] == on {
			names = append(names, m.Spec.Name)
		}
	}
	return names
}

func (b *Timers) removalsOn(ctx context.Context, on *site.Site, destroying bool) (changes []change.Change, err error) {
	if b.Cluster != nil && b.Cluster.HostError(on) != nil {
		return nil, b.Cluster.HostError(on)
	}
	if facts, err := on.Facts(ctx); err != nil || !runsTimers(facts) {
		return nil, err
	}
	homes, err := on.ReadDir(ctx, path.Join(backupHomes, b.ClusterSpec.Name))
	if host.UnlessAbsent(err) != nil {
		return nil, err
	}
	declared := b.membersOn(on)
	var leaving []string
	if destroying {
		leaving = declared
	}
	for _, home := range homes {
		if name, ours := strings.CutPrefix(home, b.Name+"."); ours && !slices.Contains(declared, name) {
			leaving = append(leaving, name)
		}
	}
	if len(leaving) > 0 && on.Claim != nil {
		if err := on.Claim(ctx); err != nil {
			return nil, err
		}
	}
	for _, name := range leaving {
		removal, err := on.Systemd().RemoveTimer(ctx, b.unit(name))
		if err != nil {
			return nil, err
		}
		if home := b.home(name); slices.Contains(homes, path.Base(home)) {
			remove := func(ctx context.Context) error {
				if err := on.RemoveAll(ctx, home); err != nil {
					return err
				}
				return host.RemoveEmpty(ctx, on, path.Dir(home), backupHomes)
			}
			removal = append(removal, change.Change{Kind: change.RemoveFile, Subject: home, Summary: "remove " + home, Do: remove})
		}
		if !destroying {
			changes = append(changes, change.Change{Do: func(ctx context.Context) error { return b.checkLeft(ctx, on, name) }})
		}
		changes = append(changes, change.Label(site.Placement{Name: name, Site: on}.Label(), removal)...)
	}
	return changes, nil
}

// checkLeft keeps the timer of a member whose removal did not succeed.
func (b *Timers) checkLeft(ctx context.Context, on *site.Site, name string) error {
	members, err := b.Cluster.Latest(ctx)
	if slices.ContainsFunc(members, func(n site.Placement) bool { return n.Runs() && n.Site == on && n.Name == name }) {
		return change.Errorf(change.Skipped, "member %s on %s has not left the cluster yet, and keeps its timer", name, on.Name())
	}
	return err
}
