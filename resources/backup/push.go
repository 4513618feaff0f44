package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/store"
)

// Origin is the cluster that backups are of.
type Origin interface {
	site.Cluster
	Identify(ctx context.Context) site.Identity
	// ExportCAs returns what a restore needs to keep the clients' certificates valid, or nil.
	ExportCAs(ctx context.Context) ([]byte, error)
	// Survivors is Placements, also in the middle of a restore.
	Survivors(ctx context.Context) (_ []site.Placement, restoring bool, err error)
}

// Push is the snapshot push command. It takes one snapshot for all stores, and no lock.
type Push struct {
	// Name is the cluster's.
	Name    string
	Cluster Origin
	Tools   Tools

	id    string
	work  workDir
	proof proof
	cas   []byte
}

// To returns the resource for one store. Each succeeds or fails by itself.
func (p *Push) To(s *Store) change.Resource {
	if p.id == "" {
		p.id = store.NewID(time.Now())
	}
	return &upload{push: p, to: s}
}

// Taken returns the snapshot once it is proven, and else nil.
func (p *Push) Taken() *snapshot.Source {
	if p.proof.manifest.Witness == "" {
		return nil
	}
	taken := &snapshot.Source{File: p.proof.file}
	describe(taken, p.proof.manifest)
	return taken
}

// Close deletes the snapshot on this machine.
func (p *Push) Close() { p.work.remove() }

func (p *Push) take(ctx context.Context) (err error) {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	dir, err := p.work.renew()
	if err != nil {
		return err
	}
	proven, err := p.Tools.prove(ctx, p.Cluster, dir)
	if err != nil {
		return adviseIfFull(err)
	}
	if p.cas, err = p.Cluster.ExportCAs(ctx); err != nil {
		return err
	}
	proven.manifest.ID, proven.manifest.Cluster = p.id, p.Name
	p.proof = proven
	return nil
}

// An upload is a push to one store. Only a plan has notes, so the upload is followed by another plan.
type upload struct {
	push *Push
	to   *Store

	// uploaded is zero until the backup is in the store.
	uploaded store.Manifest
	// unpruned is why backups stay that should go.
	unpruned error
}

// Destroy implements change.Resource. A command declares nothing to destroy.
func (*upload) Destroy(context.Context, bool) change.Plan { return change.Plan{} }

func (u *upload) Plan(ctx context.Context) (plan change.Plan) {
	address := u.to.Address
	if len(u.to.Spec.Recipients) == 0 {
		plan.Notef(address, change.Warning, "the backup is not encrypted, so whoever can read the store can read every key. It also lacks the CAs, "+
			"so after the loss of every host all clients would need new certificates. Set recipients to a public key from age-keygen")
	}
	if u.uploaded.ID == "" {
		return u.planUpload(ctx, plan)
	}
	plan.Notef(address, change.Remark, "proven: the snapshot from member %s restores, and its keys at revision %d equal those of member %s",
		u.uploaded.Source, u.uploaded.Revision, u.uploaded.Witness)
	for _, warning := range u.push.proof.warnings {
		plan.Notef(address, change.Warning, "%s", warning)
	}
	switch alarms := strings.Join(u.uploaded.Alarms, " and "); {
	case u.uploaded.Suspect():
		plan.Notef(address, change.Warning, "the %s alarm is raised, so this backup may have damaged data. "+
			"It does not count as proven, and nothing was pruned", alarms)
	case alarms != "":
		plan.Notef(address, change.Warning, "the %s alarm is raised, so nothing was pruned", alarms)
	case u.unpruned == nil:
		u.planPrune(ctx, &plan)
	}
	if u.unpruned != nil {
		plan.Notef(address, change.Warning, "the backup is stored, but old ones were not pruned: %v", u.unpruned)
	}
	return plan
}

func (u *upload) planUpload(ctx context.Context, plan change.Plan) change.Plan {
	// A wrong login shows before the cluster is asked for anything. A login that may only write is enough for a push.
	opened, err := u.to.open(ctx)
	if err == nil {
		if _, err = opened.Bucket.List(ctx); errors.Is(err, fs.ErrPermission) {
			err = nil
		}
	}
	if err != nil {
		return plan.Fail(u.to.Address, fmt.Errorf("%s: %w", u.to.Spec.URL, err))
	}
	if u.to.isMissing() {
		plan.Notef(u.to.Address, change.Remark, "the directory %s did not exist, and is created", u.to.Spec.URL)
	}
	plan.Add(u.to.Address, "",
		change.Change{Kind: change.Snapshot, Subject: u.push.Name, Summary: "take a snapshot, and prove that it restores", Shared: "push", Do: u.push.take},
		change.Change{Kind: change.Upload, Subject: u.push.id, Summary: "upload backup " + u.push.id + " to " + opened.URL, Replans: true, Do: u.upload},
	)
	return plan
}

func (u *upload) upload(ctx context.Context) (err error) {
	m := u.push.proof.manifest
	m.Recipients = u.to.Spec.Recipients
	if m, err = u.to.opened.Put(ctx, m, u.push.proof.compressed, u.push.cas); err == nil {
		u.uploaded = m
	}
	return err
}

func (u *upload) planPrune(ctx context.Context, plan *change.Plan) {
	var all []store.Backup
	all, u.unpruned = u.to.opened.List(ctx)
	others := 0
	for _, b := range all {
		if b.ClusterID != u.uploaded.ClusterID && b.ClusterID != "" {
			others++
		}
	}
	if others > 0 {
		plan.Notef(u.to.Address, change.Remark, "backups that are never pruned, since they are from before a restore, or of another cluster named %s: %d",
			u.push.Name, others)
	}
	prune := func(subject, summary string, remove func(context.Context) error) {
		plan.Add(u.to.Address, "", change.Change{Kind: change.DeleteBackup, Subject: subject, Summary: summary, Do: func(ctx context.Context) error {
			u.unpruned = remove(ctx)
			if u.unpruned == nil || ctx.Err() != nil {
				return u.unpruned
			}
			// This is no failure, and no change either. The next plan has the warning.
			return change.Errorf(change.Outdated, "%w", u.unpruned)
		}})
	}
	for _, b := range store.Expired(all, u.uploaded, u.to.Spec.Keep) {
		prune(b.ID, "delete the old backup "+b.ID, func(ctx context.Context) error { return u.to.opened.Delete(ctx, b) })
		all = slices.DeleteFunc(all, func(kept store.Backup) bool { return kept.ID == b.ID })
	}
	if u.unpruned != nil {
		return
	}
	var segments []store.Segment
	segments, u.unpruned = u.to.listLog(ctx)
	if old := store.ExpiredSegments(segments, all, u.uploaded, u.to.Spec.Keep); len(old) > 0 {
		summary := fmt.Sprint("delete the change log up to revision ", old[len(old)-1].Last)
		prune("change log", summary, func(ctx context.Context) error { return u.to.log.Delete(ctx, old) })
	}
}
