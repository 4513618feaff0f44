// Package backup takes, stores, lists and fetches snapshots: the etcd_backup and etcd_backup_store blocks, the snapshot
// commands, and the recorder of the change log.
package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/store"
)

// A Catalog has the places that one cluster's snapshots are in.
type Catalog struct {
	// Name is the cluster's.
	Name    string
	Cluster Origin
	Stores  []*Store
	Timers  []*Timers
}

// An item is a snapshot in one place.
type item struct {
	snapshot.Entry
	// member is the label of the member whose timer saved the snapshot, or empty.
	member string
	broken bool
	// fetch writes the snapshot to a file, and returns what came with it.
	fetch func(ctx context.Context, ids store.Identities, to string) (fetched, error)
}

type fetched struct {
	// manifest has what is known, also of a snapshot that is in no store.
	manifest store.Manifest
	cas      []byte
}

// A Listing has the snapshots of the stores and hosts that answered.
type Listing struct {
	// items are newest first. Among the copies of one backup, they are in the order of the stores.
	items []item
	// spans are newest first too.
	spans []span
	// StoreErrors and HostErrors are for the places that could not be listed.
	StoreErrors, HostErrors []error
	// Missing has a line for each store whose directory does not exist.
	Missing []string
}

// Entries returns the snapshots, newest first.
func (l Listing) Entries() (entries []snapshot.Entry) {
	for _, i := range l.items {
		entries = append(entries, i.Entry)
	}
	return entries
}

// depth says how much a listing learns of the hosts' snapshots.
type depth int

const (
	noHosts depth = iota
	namesOnly
	withDetails
)

// List asks every store and every host.
func (c *Catalog) List(ctx context.Context) Listing { return c.list(ctx, withDetails) }

func (c *Catalog) list(ctx context.Context, onHosts depth) (l Listing) {
	var places []func() Listing
	for _, s := range c.Stores {
		places = append(places, func() Listing { return s.listing(ctx) })
	}
	if onHosts != noHosts {
		for _, t := range c.Timers {
			for _, on := range t.Sites {
				places = append(places, func() Listing { return t.listing(ctx, on, onHosts) })
			}
		}
	}
	for _, part := range parallel.Map(places, func(list func() Listing) Listing { return list() }) {
		l.items = append(l.items, part.items...)
		l.spans = append(l.spans, part.spans...)
		l.StoreErrors = append(l.StoreErrors, part.StoreErrors...)
		l.HostErrors = append(l.HostErrors, part.HostErrors...)
		l.Missing = append(l.Missing, part.Missing...)
	}
	slices.SortStableFunc(l.spans, func(a, b span) int { return b.To.Time.Compare(a.To.Time) })
	slices.SortStableFunc(l.items, func(a, b item) int { return b.Time.Compare(a.Time) })
	if slices.ContainsFunc(l.items, func(i item) bool { return i.member != "" }) {
		// The timer of a host that has returned after a restore goes on saving the old cluster's data.
		strangers := c.Cluster.Identify(ctx).Strangers
		for at, i := range l.items {
			if slices.Contains(strangers, i.member) {
				l.items[at].Fault = "member " + i.member + " belongs to an earlier or other cluster"
			}
		}
	}
	return l
}

func (s *Store) listing(ctx context.Context) (l Listing) {
	backups, err := s.list(ctx)
	var segments []store.Segment
	if err == nil {
		segments, err = s.listLog(ctx)
	}
	l.spans = s.spans(backups, segments)
	if err != nil {
		l.StoreErrors = []error{fmt.Errorf("%s: %w", s.Address, err)}
	}
	if s.isMissing() {
		l.Missing = []string{fmt.Sprintf("%s: the directory %s does not exist, as before the first push, or when its disk is not mounted",
			s.Address, s.Spec.URL)}
	}
	for _, b := range backups {
		i := itemOf(s.opened, b)
		i.Block = s.Address
		l.items = append(l.items, i)
	}
	return l
}

func itemOf(in store.Store, b store.Backup) item {
	return item{
		Entry: snapshot.Entry{
			ID: b.ID, Location: strings.TrimSuffix(in.URL+"/"+b.Object, "/"), Time: b.Time, Revision: b.Revision, Keys: b.Keys, Size: b.Data.Size,
			Version: b.EtcdVersion, ClusterID: b.ClusterID, Proven: faultOf(b) == "", Encrypted: b.Encrypted(), Fault: faultOf(b),
		},
		broken: b.Broken(),
		fetch: func(ctx context.Context, ids store.Identities, to string) (f fetched, err error) {
			f.manifest = b.Manifest
			err = writePrivate(to, func(w io.Writer) (err error) {
				f.cas, err = in.Get(ctx, b, ids, w)
				return err
			})
			return f, err
		},
	}
}

// byID returns the copies of one snapshot. The hosts, which may be gone, are asked only for the ID of a timer's snapshot.
func (c *Catalog) byID(ctx context.Context, id string) (choice, error) {
	var warnings []string
	onHosts := noHosts
	if strings.Contains(id, "+") {
		onHosts = namesOnly
	}
	l := c.list(ctx, onHosts)
	unlisted := slices.Concat(l.StoreErrors, l.HostErrors)
	copies := l.copiesOf(id)
	if len(copies) == 0 {
		return choice{}, errors.Join(append(unlisted, change.Refuse("no snapshot of cluster %s was found with the ID %q: see `"+hint.List+"`", c.Name, id))...)
	}
	if fault := copies[0].Fault; fault != "" {
		warnings = append(warnings, fmt.Sprintf("snapshot %s is not proven: %s", id, fault))
	}
	for _, err := range l.StoreErrors {
		warnings = append(warnings, fmt.Sprintf("a store that may have a copy was left out: %v", err))
	}
	return choice{copies: copies, warnings: warnings}, nil
}

// copiesOf puts the copies without a fault first. Among them the encrypted copies come first, since only they have the CAs.
func (l Listing) copiesOf(id string) []item {
	copies := slices.DeleteFunc(slices.Clone(l.items), func(i item) bool { return i.ID != id })
	rank := func(i item) int {
		switch {
		case i.Fault != "":
			return 2
		case !i.Encrypted:
			return 1
		}
		return 0
	}
	slices.SortStableFunc(copies, func(a, b item) int { return rank(a) - rank(b) })
	return copies
}

// preferOwn leaves out the backups of other clusters of the same name, if the cluster on the hosts has backups of its own.
// Just after a restore, that cluster has none.
func (c *Catalog) preferOwn(ctx context.Context, items []item) []item {
	ids := map[string]bool{}
	for _, i := range items {
		ids[i.ClusterID] = true
	}
	delete(ids, "")
	if len(ids) < 2 {
		return items
	}
	if own := c.Cluster.Identify(ctx).ID; ids[own] {
		return slices.DeleteFunc(items, func(i item) bool { return i.ClusterID != own && i.ClusterID != "" })
	}
	return items
}

// latest returns the newest snapshot without a fault, and the changes since. If strict, it fails if a newer backup is broken.
func (c *Catalog) latest(ctx context.Context, strict bool) (choice, error) {
	var warnings []string
	l := c.list(ctx, namesOnly)
	if len(l.StoreErrors) > 0 {
		unlisted := errors.Join(l.StoreErrors...)
		if len(l.items) == 0 {
			return choice{}, unlisted
		}
		return choice{}, fmt.Errorf("%w\nThat store may have the newest backup. "+
			"To go on without it, pick one from `"+hint.List+"`, and name it with "+hint.ID, unlisted)
	}
	sound := slices.DeleteFunc(slices.Clone(l.items), func(i item) bool { return i.Fault != "" })
	if len(sound) == 0 {
		return choice{}, errors.Join(append(l.HostErrors, c.noneFound(l))...)
	}
	sound = c.preferOwn(ctx, sound)
	newest := sound[0]
	for _, skipped := range l.items[:slices.IndexFunc(l.items, func(i item) bool { return i.ID == newest.ID })] {
		if skipped.broken && strict {
			return choice{}, change.DamagedBackup.Errorf(change.Failed, "backup %s in %s is damaged: %s. The newest sound one is %s",
				skipped.ID, skipped.Block, skipped.Fault, newest.ID)
		}
		if len(warnings) == 0 {
			why := cmp.Or(skipped.Fault, "it is of another cluster of this name")
			warnings = append(warnings, fmt.Sprintf("%s is newer, and was skipped: %s", skipped.ID, why))
		}
	}
	for _, err := range l.HostErrors {
		warnings = append(warnings, fmt.Sprintf("a host that may have a newer snapshot was left out: %v", err))
	}
	stored := sound[max(0, slices.IndexFunc(sound, func(i item) bool { return i.member == "" }))]
	return l.withChanges(choice{copies: l.copiesOf(newest.ID), warnings: warnings}, stored.ID), nil
}

func (c *Catalog) noneFound(l Listing) error {
	if len(l.items) > 0 {
		return change.Refuse("no backup of cluster %s is proven. The newest is %s, and %s. To use it all the same, give "+hint.ID+" %[2]s",
			c.Name, l.items[0].ID, l.items[0].Fault)
	}
	var places []string
	for _, s := range c.Stores {
		places = append(places, s.opened.URL)
	}
	for _, t := range c.Timers {
		places = append(places, t.Directory+" on the hosts")
	}
	none := fmt.Sprintf("cluster %s has no snapshot in %s", c.Name, strings.Join(places, ", nor in "))
	return change.Refuse("%s", strings.Join(slices.Insert(l.Missing, 0, none), "\n"))
}
