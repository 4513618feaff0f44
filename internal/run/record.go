package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/prune"
	"github.com/etcdform/etcdform/internal/record"
	etcdrecord "github.com/etcdform/etcdform/internal/record/etcd"
	"github.com/etcdform/etcdform/internal/record/kubernetes"
	localrecord "github.com/etcdform/etcdform/internal/record/local"
)

// OpenBackend connects to nothing yet. Close the result.
func OpenBackend(files *config.Config, o Options) (record.Backend, error) {
	if len(files.Options.Paths) == 0 {
		return nil, change.Refuse("the configuration has no files, and so no record")
	}
	local := record.Local{Dir: cmp.Or(files.Backend.Dir, o.RecordDir), Root: o.Root}
	switch {
	case files.Backend.Etcd != nil:
		return etcdrecord.Open(*files.Backend.Etcd)
	case files.Backend.Kubernetes != nil:
		return kubernetes.Open(*files.Backend.Kubernetes)
	case filepath.IsAbs(local.Dir):
		return localrecord.Backend(local), nil
	case local.Dir != "":
		return nil, errors.New("Options.RecordDir must be an absolute path")
	case files.Options.FS != nil:
		return nil, errors.New("a configuration from an FS has no directory to keep its record in: set Options.RecordDir, or add a backend block")
	}
	local.Dir = filepath.Join(files.Dir(), ".etcdform")
	if own := cmp.Or(o.Root, o.CacheDir); own != "" {
		local.Spare = filepath.Join(own, "record-"+record.Fingerprint(local.Dir))
	}
	return localrecord.Backend(local), nil
}

func (r *run) workspace() string { return cmp.Or(r.options.Workspace, record.DefaultWorkspace) }

func (r *run) openBackend() error {
	if r.backend != nil {
		return nil
	}
	backend, err := OpenBackend(r.files, r.options)
	if err == nil {
		r.backend = backend
		r.onClose(func() { _ = backend.Close() }) // nothing is left to write
	}
	return err
}

// readRecord also finds the orphans.
func (r *run) readRecord(ctx context.Context) error {
	if r.op.factsOnly {
		if err := r.tryRecord(ctx); err != nil {
			r.options.Logger.WarnContext(ctx, "going on without the record", "error", err)
		}
		return nil
	}
	if err := r.getRecord(ctx); err != nil || r.op.command != nil {
		return err
	}
	r.place = r.findPlace()
	r.orphans = prune.Find(r.files, r.recorded, r.place)
	if r.options.Prune {
		return r.orphans.Refusal
	}
	return nil
}

// tryRecord keeps a backend that is down from holding up an operation that needs only facts.
func (r *run) tryRecord(ctx context.Context) error {
	const timeout = 5 * time.Second
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer in %s", timeout))
	defer cancel()
	return r.getRecord(ctx)
}

func (r *run) getRecord(ctx context.Context) error {
	if err := r.openBackend(); err != nil {
		return err
	}
	recorded, err := r.backend.Get(ctx, r.workspace())
	if err == nil {
		r.recorded = recorded
	}
	return err
}

func (r *run) findPlace() prune.Place {
	machine, _ := os.Hostname()
	checkout := r.files.Dir()
	if r.files.Options.FS != nil {
		checkout, _ = os.Executable()
		if len(r.files.Blocks) > 0 {
			checkout += " " + r.files.Blocks[0].Address
		}
	}
	// A checkout includes the machine, since build servers use one directory for all their jobs.
	return prune.Place{
		Machine: machine, Root: r.options.Root,
		Checkout: record.Fingerprint(machine + " " + checkout), OtherFile: r.files.OtherFile(r.recorded.Files),
	}
}

// checkRecordFits fails if the backend could not hold the record of a complete apply.
func (r *run) checkRecordFits() error {
	if unlimited := r.files.Backend.Etcd == nil && r.files.Backend.Kubernetes == nil; unlimited || r.op.command != nil || r.op.destroys {
		return nil
	}
	succeeded := map[string]bool{}
	for _, b := range r.files.Blocks {
		succeeded[b.Address] = r.covers(b)
	}
	for _, address := range r.orphans.Removed {
		succeeded[address] = r.options.Prune
	}
	u := r.update(succeeded, nil)
	for _, c := range r.files.Clusters {
		u.Created = append(u.Created, record.Cluster{Address: c.Address, Local: true})
	}
	return r.backend.Fits(r.recorded.With(u))
}

// writeRecord stores how the run ended, also if it was cancelled. A command applies no block, so it stores only that
// its cluster exists. After a lost lock the record is another run's.
func (r *run) writeRecord(ctx context.Context, result *engine.Result) error {
	if r.lockLost() {
		return nil
	}
	succeeded, touched := map[string]bool{}, map[string]bool{}
	for _, o := range result.Outcomes {
		// A member that waits for its peers is in place.
		inPlace := o.Status == engine.Waiting && !r.op.destroys && change.CodeOf(o.Err) != change.NeedsDisruption
		succeeded[o.Address] = o.Status == engine.Changed || o.Status == engine.Unchanged || inPlace
		touched[o.Address] = len(o.Steps) > 0
	}
	var u record.Update
	if r.op.command == nil {
		u = r.update(succeeded, touched)
	}
	for _, s := range r.servers {
		if s.cluster == nil {
			continue
		}
		address := s.cluster.Address
		if exists, local := s.cluster.Exists(); r.op.deletesData && succeeded[address] {
			u.Erased = append(u.Erased, address)
		} else if exists {
			known, _ := r.recorded.Cluster(address)
			u.Created = append(u.Created, record.Cluster{Address: address, Local: local || known.Local, Revoked: s.cluster.Revoked()})
		}
	}
	next, declared := r.recorded.With(u), r.files.ByAddress()
	if r.mark.Serial != 0 {
		next.Applied = r.mark
	}
	// Other files matter only while something is left that may have come from them.
	if len(u.Applied) > 0 && !slices.ContainsFunc(next.Resources, func(e record.Resource) bool { return declared[e.Address] == nil }) {
		next.Files = u.Files
	}
	return record.Save(context.WithoutCancel(ctx), r.backend, r.workspace(), r.recorded, next)
}

// update takes the blocks that reached their goal, and those that changed anything on the way.
func (r *run) update(succeeded, touched map[string]bool) record.Update {
	u := record.Update{Files: r.files.FileNames(), Applied: slices.Grow(slices.Clone(r.orphans.Former), len(r.files.Blocks))}
	complete := true
	prune.Entries(r.files, r.place, func(entry record.Resource, creates bool) {
		complete = complete && succeeded[entry.Address]
		switch stays := creates && !r.op.destroys; {
		case stays && (succeeded[entry.Address] || touched[entry.Address]):
			entry.Origin = r.orphans.Origin
			u.Applied = append(u.Applied, entry)
		case !stays && succeeded[entry.Address]:
			u.Removed = append(u.Removed, entry.Address)
		}
	})
	for _, address := range r.orphans.Removed {
		if succeeded[address] {
			u.Removed = append(u.Removed, address)
		}
	}
	if complete {
		u.Removed = append(u.Removed, r.orphans.Superseded...)
	}
	return u
}
