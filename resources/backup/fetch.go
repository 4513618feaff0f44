package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/scratch"
	"github.com/etcdform/etcdform/internal/scratchetcd"
	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/store"
)

// A Choice names one snapshot, by exactly one of its first four fields, or by a Target.
type Choice struct {
	// File is on this machine.
	File, ID string
	Latest   bool
	// Member is a survivor of a cluster without a quorum.
	Member string
	// Target is zero, or the moment that the change log is replayed to.
	Target        store.Target
	IdentityFiles []string
}

// Fetch brings a snapshot to this machine, and checks it against its checksums.
type Fetch struct {
	Address string
	Choice  Choice
	// Catalog is nil for a file.
	Catalog *Catalog
	Tools   Tools
	// Verifies makes it the snapshot verify command, which also restores each copy of the snapshot into a scratch etcd.
	Verifies bool

	// Source is set once it has succeeded, and lasts until Close.
	Source *snapshot.Source
	work   workDir
	// choiceErr is kept, since the engine plans again after a failure, and a store that is down is slow to say so.
	choiceErr error
}

// Close deletes the copy on this machine.
func (f *Fetch) Close() { f.work.remove() }

// Destroy implements change.Resource. A command declares nothing to destroy.
func (*Fetch) Destroy(context.Context, bool) change.Plan { return change.Plan{} }

func (f *Fetch) Plan(ctx context.Context) (plan change.Plan) {
	if f.Source != nil {
		for _, warning := range f.Source.Warnings {
			plan.Notef(f.Address, change.Warning, "%s", warning)
		}
		return plan
	}
	if f.choiceErr != nil {
		return plan.Fail(f.Address, f.choiceErr)
	}
	if name := f.Choice.Member; name != "" {
		plan.Add(f.Address, "", change.Change{Kind: change.Snapshot, Subject: name, Summary: "copy the data of member " + name, Replans: true,
			Do: func(ctx context.Context) error { return adviseIfFull(f.fromMember(ctx)) }})
		return plan
	}
	ids, err := store.ReadIdentities(f.Choice.IdentityFiles)
	if err != nil {
		return plan.Fail(f.Address, err)
	}
	chosen, err := f.choose(ctx)
	if err != nil {
		f.choiceErr = err
		return plan.Fail(f.Address, err)
	}
	name := cmp.Or(chosen.copies[0].ID, chosen.copies[0].Location)
	step := change.Change{Kind: change.Download, Subject: name, Summary: "fetch snapshot " + name, Replans: true}
	if f.Verifies {
		step.Kind, step.Summary = change.Verify, "verify snapshot "+name
	}
	if len(chosen.segments) > 0 {
		step.Summary += " with its change log"
	}
	step.Do = func(ctx context.Context) error { return adviseIfFull(f.fetch(ctx, chosen, ids)) }
	plan.Add(f.Address, "", step)
	return plan
}

func (f *Fetch) choose(ctx context.Context) (choice, error) {
	switch c := f.Choice; {
	case c.File != "":
		scratch.Sweep(filepath.Dir(c.File))
		in, b, isBackup, err := store.InFile(ctx, c.File)
		if !isBackup {
			return choice{copies: []item{{Entry: snapshot.Entry{Location: c.File}}}}, err
		}
		return choice{copies: []item{itemOf(in, b)}}, nil
	case len(f.Catalog.Stores)+len(f.Catalog.Timers) == 0:
		return choice{}, ErrNoPlaces(f.Catalog.Name)
	case c.Target != store.Target{}:
		return f.Catalog.toMoment(ctx, c.Target, c.ID)
	case c.Latest:
		return f.Catalog.latest(ctx, f.Verifies)
	}
	return f.Catalog.byID(ctx, f.Choice.ID)
}

// ErrNoPlaces is the refusal to look for the snapshots of a cluster that keeps none.
func ErrNoPlaces(cluster string) error {
	return change.Refuse("the files have no etcd_backup_store and no etcd_backup for cluster %s", cluster)
}

func (f *Fetch) fetch(ctx context.Context, c choice, ids store.Identities) error {
	source, err := f.fromCopies(ctx, c.copies, ids, c.warnings)
	if err != nil {
		return err
	}
	if len(c.segments) > 0 {
		if err := f.replay(ctx, source, c, ids); err != nil {
			return err
		}
		if f.Verifies {
			if err := f.verify(ctx, source); err != nil {
				return err
			}
		}
	}
	f.Source = source
	return nil
}

// fromCopies takes the first copy that is sound. With Verifies, every copy must be sound.
func (f *Fetch) fromCopies(ctx context.Context, copies []item, ids store.Identities, warnings []string) (*snapshot.Source, error) {
	var source *snapshot.Source
	var failures []error
	for _, c := range copies {
		if !c.Encrypted && !f.Verifies && len(failures) > 0 && errors.Is(failures[0], store.ErrNoIdentity) {
			// A forgotten flag must not cost the clients their certificates.
			return nil, change.Refuse("%w\nOr take the copy that is not encrypted, and lacks the CAs, with "+hint.Target+" %s", failures[0], c.Block)
		}
		opened, err := f.open(ctx, c, ids)
		if err == nil && f.Verifies {
			err = f.verify(ctx, opened)
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil {
			failures = append(failures, err)
			continue
		}
		source = opened
		if !f.Verifies {
			break
		}
	}
	switch err := errors.Join(failures...); {
	case err == nil || (source != nil && !f.Verifies):
	case !errors.Is(err, store.ErrDamaged):
		return nil, err
	case source == nil && f.Catalog != nil:
		return nil, change.DamagedBackup.Errorf(change.Failed, "%w\nPick an earlier one from `"+hint.List+"`, and name it with "+hint.ID, err)
	case source != nil:
		return nil, change.DamagedBackup.Errorf(change.Failed, "%w\nThe copy %s is sound", err, source.Location)
	default:
		return nil, change.DamagedBackup.Errorf(change.Failed, "%w", err)
	}
	for _, err := range failures {
		warnings = append(warnings, fmt.Sprintf("another copy of the snapshot was used: %v", err))
	}
	source.Warnings = warnings
	return source, nil
}

func (f *Fetch) open(ctx context.Context, c item, ids store.Identities) (_ *snapshot.Source, err error) {
	s := &snapshot.Source{Location: c.Location}
	if c.fetch == nil {
		if s.File, err = f.Tools.Storage.Open(c.Location); err != nil {
			return nil, change.Refuse("%w", err)
		}
		return s, nil
	}
	dir, err := f.work.renew()
	if err != nil {
		return nil, err
	}
	file := filepath.Join(dir, "snapshot")
	came, err := c.fetch(ctx, ids, file)
	if err != nil {
		return nil, err
	}
	change.Report(ctx, change.Progress{Text: "checking the snapshot"})
	if s.File, err = f.Tools.Storage.Open(file); err != nil {
		return nil, fmt.Errorf("%s %w: %s", c.Location, store.ErrDamaged, strings.Replace(err.Error(), file, "the snapshot", 1))
	}
	s.CAs = came.cas
	describe(s, came.manifest)
	if m := came.manifest; s.Hash != nil && (m.Revision != s.Revision || m.Keys != s.Keys) {
		return nil, fmt.Errorf("%s %w: it has %d keys at revision %d, and its manifest says %d at revision %d",
			c.Location, store.ErrDamaged, s.Keys, s.Revision, m.Keys, m.Revision)
	}
	return s, nil
}

func (f *Fetch) verify(ctx context.Context, s *snapshot.Source) error {
	server, err := scratchetcd.Start(ctx, f.Tools.Etcd, s.File)
	if err != nil {
		return fmt.Errorf("%s: %w", s.Location, err)
	}
	defer server.Stop()
	restored, err := checkRestored(ctx, server.Client, s.File)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", s.Location, err)
	case s.Hash != nil && *s.Hash != restored.Sum:
		return fmt.Errorf("%s %w: it restores to keys with the hash %d, and its manifest says %d", s.Location, store.ErrDamaged, restored.Sum, *s.Hash)
	}
	return nil
}
