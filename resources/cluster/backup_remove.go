package cluster

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/resources"
)

// Destroy implements change.Resource. Snapshots stay even when data is deleted.
func (b *Backup) Destroy(ctx context.Context, _ bool) (plan change.Plan) {
	b.planRemovals(ctx, &plan, true)
	if len(plan.Changes) > 0 {
		plan.Notef(b.Address, change.Remark, "the snapshots in %s are kept", b.Directory)
	}
	return plan
}

// planRemovals removes the timers of former members, or all timers.
func (b *Backup) planRemovals(ctx context.Context, plan *change.Plan, destroying bool) {
	sites := b.Cluster.Sites
	changes, errs := make([][]change.Change, len(sites)), make([]error, len(sites))
	var group sync.WaitGroup
	for i, site := range sites {
		group.Go(func() { changes[i], errs[i] = b.removalsOn(ctx, site, destroying) })
	}
	group.Wait()
	for i, site := range sites {
		plan.Add(b.Address, site.Name(), changes[i]...)
		switch {
		case errs[i] == nil:
		case destroying && len(b.membersOn(site)) > 0:
			plan.Fail(b.Address, fmt.Errorf("%s: %w", site.Name(), errs[i]))
		default:
			plan.Notef(b.Address, change.Warning, "cannot look for timers of former members on %s: %v", site.Name(), errs[i])
		}
	}
}

func (b *Backup) membersOn(site *resources.Site) (names []string) {
	for _, m := range b.Cluster.Members {
		if m.Site == site {
			names = append(names, m.Spec.Name)
		}
	}
	return names
}

func (b *Backup) removalsOn(ctx context.Context, site *resources.Site, destroying bool) (changes []change.Change, err error) {
	b.Cluster.mu.Lock()
	err = b.Cluster.silent[site]
	b.Cluster.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if facts, err := site.Facts(ctx); err != nil || !runsTimers(facts) {
		return nil, err
	}
	homes, err := site.ReadDir(ctx, path.Join(backupHomes, b.Cluster.Name))
	if host.UnlessAbsent(err) != nil {
		return nil, err
	}
	declared := b.membersOn(site)
	var leaving []string
	if destroying {
		leaving = declared
	}
	for _, home := range homes {
		if name, ours := strings.CutPrefix(home, b.Name+"."); ours && !slices.Contains(declared, name) {
			leaving = append(leaving, name)
		}
	}
	if len(leaving) > 0 && site.Claim != nil {
		if err := site.Claim(ctx); err != nil {
			return nil, err
		}
	}
	for _, name := range leaving {
		removal, err := site.Systemd().RemoveTimer(ctx, b.unit(name))
		if err != nil {
			return nil, err
		}
		if home := b.home(name); slices.Contains(homes, path.Base(home)) {
			removal = append(removal, change.Change{Summary: "remove " + home, Do: func(ctx context.Context) error {
				if err := site.RemoveAll(ctx, home); err != nil {
					return err
				}
				return host.RemoveEmpty(ctx, site, path.Dir(home), backupHomes)
			}})
		}
		if !destroying {
			changes = append(changes, change.Change{Do: func(ctx context.Context) error { return b.checkLeft(ctx, site, name) }})
		}
		changes = append(changes, (&node{name: name, site: site}).own(removal)...)
	}
	return changes, nil
}

// checkLeft keeps the timer of a member whose removal did not succeed.
func (b *Backup) checkLeft(ctx context.Context, site *resources.Site, name string) error {
	o, err := b.Cluster.latest(ctx)
	if err == nil && slices.ContainsFunc(o.where(isRunning), func(n *node) bool { return n.site == site && n.name == name }) {
		return change.Errorf(change.Skipped, "member %s on %s has not left the cluster yet, and keeps its timer", name, site.Name())
	}
	return err
}
