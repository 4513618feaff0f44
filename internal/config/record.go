package config

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/etcdform/etcdform/internal/record"
	localrecord "github.com/etcdform/etcdform/internal/record/local"
)

func (r *Run) workspace() string { return cmp.Or(r.options.Workspace, record.DefaultWorkspace) }

func (r *Run) openBackend() (err error) {
	if r.backend == nil {
		r.backend, err = r.config.OpenBackend(r.options)
	}
	return err
}

// Recall tells the clusters what the record knows, and adds the nodes that prune.
// It takes no lock and writes nothing. A run that does not Lock calls it before
// it observes.
func (r *Run) Recall(ctx context.Context) (err error) {
	if err := r.openBackend(); err != nil {
		return err
	}
	if r.recalled, err = r.backend.Get(ctx, r.workspace()); err != nil {
		return err
	}
	for address, c := range r.clusters {
		var known record.Cluster
		if known, c.Known = r.recalled.Cluster(address); known.Local && !slices.Contains(c.Sites, r.site("")) {
			c.Sites = append(c.Sites, r.site(""))
		}
	}
	r.recallSensitive()
	return r.findOrphans()
}

// CheckFits fails if the backend could not hold the record of a complete apply.
func (r *Run) CheckFits() error {
	if _, unlimited := r.backend.(localrecord.Backend); unlimited || r.options.Task != nil {
		return nil
	}
	best := Ending{Succeeded: map[string]bool{}}
	for _, res := range r.config.all {
		best.Succeeded[res.Address] = r.covers(res)
	}
	for _, address := range r.orphans.removed {
		best.Succeeded[address] = r.options.Prune
	}
	u := r.update(best)
	for address := range r.clusters {
		u.Founded = append(u.Founded, record.Cluster{Address: address, Local: true})
	}
	return r.backend.Fits(r.recalled.With(u))
}

// An Ending is how an apply or a destroy went.
type Ending struct {
	Destroyed, DataDeleted bool
	// Succeeded holds the addresses of the blocks that reached their goal, and
	// Touched those of the blocks that changed anything on the way.
	Succeeded, Touched map[string]bool
}

// Finish records a run that took the Lock, unless it has lost it: the record is
// then another run's.
func (r *Run) Finish(ctx context.Context, e Ending) error {
	if errors.Is(context.Cause(r.held), record.ErrLockLost) {
		return nil
	}
	u := r.update(e)
	for address, c := range r.clusters {
		if founded, local := c.Founded(); e.DataDeleted && e.Succeeded[address] {
			u.Erased = append(u.Erased, address)
		} else if founded {
			known, _ := r.recalled.Cluster(address)
			u.Founded = append(u.Founded, record.Cluster{Address: address, Local: local || known.Local})
		}
	}
	next := r.recalled.With(u)
	// Other files matter only while something is left that may have come from them.
	if len(u.Applied) > 0 && !slices.ContainsFunc(next.Resources, func(e record.Resource) bool { return r.declared[e.Address] == nil }) {
		next.Files = u.Files
	}
	return record.Save(ctx, r.backend, r.workspace(), r.recalled, next)
}

func (r *Run) update(e Ending) record.Update {
	u, complete := record.Update{Files: r.config.relativeNames(), Applied: slices.Grow(slices.Clone(r.orphans.former), len(r.config.all))}, true
	r.eachEntry(func(entry record.Resource, wanted bool) {
		complete = complete && e.Succeeded[entry.Address]
		switch stays := wanted && !e.Destroyed; {
		case stays && (e.Succeeded[entry.Address] || e.Touched[entry.Address]):
			entry.Origin = r.orphans.origin
			u.Applied = append(u.Applied, entry)
		case !stays && e.Succeeded[entry.Address]:
			u.Removed = append(u.Removed, entry.Address)
		}
	})
	for _, address := range r.orphans.removed {
		if e.Succeeded[address] {
			u.Removed = append(u.Removed, address)
		}
	}
	if complete {
		u.Removed = append(u.Removed, r.orphans.superseded...)
	}
	return u
}
