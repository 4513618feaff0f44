package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/store"
)

// suspectName ends the name of a snapshot that the script has saved under the CORRUPT alarm.
const suspectName = "suspect.db"

// listing has the snapshots on one host, also those of members that have left it.
func (b *Timers) listing(ctx context.Context, on *site.Site, level depth) (l Listing) {
	facts, err := on.Facts(ctx)
	var names []string
	if err == nil && runsTimers(facts) {
		names, err = on.ReadDir(ctx, b.Directory)
	}
	if host.UnlessAbsent(err) != nil {
		return Listing{HostErrors: []error{fmt.Errorf("%s: %w", b.Address, err)}}
	}
	var files []string
	for _, name := range names {
		if entry, ok := b.entryOf(name); ok {
			l.items = append(l.items, b.itemOf(on, name, entry))
			files = append(files, path.Join(b.Directory, name))
		}
	}
	if level != withDetails {
		return l
	}
	var details errgroup.Group
	details.SetLimit(4)
	for i, file := range files {
		details.Go(func() error { return addDetails(ctx, on, file, &l.items[i].Entry) })
	}
	if err := details.Wait(); host.UnlessAbsent(err) != nil {
		l.HostErrors = []error{fmt.Errorf("%s: %w", b.Address, err)}
	}
	return l
}

func (b *Timers) itemOf(on *site.Site, name string, entry snapshot.Entry) item {
	file, member := path.Join(b.Directory, name), site.Placement{Name: strings.Split(name, "+")[2], Site: on}
	entry.Location = on.Name() + ":" + file
	return item{Entry: entry, member: member.Label(), fetch: func(ctx context.Context, _ store.Identities, to string) (fetched, error) {
		note := readNote(ctx, on, file)
		known := store.Manifest{ID: entry.ID, Cluster: b.ClusterSpec.Name, Time: cmp.Or(entry.Time, note.Time), EtcdVersion: note.EtcdVersion}
		return fetched{manifest: known}, host.FetchLog(ctx, on, file, to)
	}}
}

// entryOf reads a file's name. The ID is that name without the cluster's and the extension.
func (b *Timers) entryOf(name string) (entry snapshot.Entry, ok bool) {
	parts := strings.Split(name, "+")
	if len(parts) != 4 || parts[0] != b.ClusterSpec.Name || parts[1] != b.Name {
		return entry, false
	}
	entry = snapshot.Entry{ID: strings.TrimSuffix(strings.Join(parts[1:], "+"), ".db"), Block: b.Address}
	if parts[3] == suspectName {
		entry.Fault = "it was taken under the CORRUPT alarm, or its member did not list its alarms"
		return entry, true
	}
	entry.Time, _ = time.Parse(backupStamp, parts[3]) // the comparison below rejects a bad time
	return entry, entry.Time.Format(backupStamp) == parts[3]
}

// readNote returns nothing for a note that is missing or damaged, since a restore does not need the note.
func readNote(ctx context.Context, on host.Host, file string) (note snapshot.Note) {
	if text, err := on.ReadFile(ctx, file+snapshot.NoteSuffix); err != nil || json.Unmarshal(text, &note) != nil {
		return snapshot.Note{}
	}
	return note
}

func addDetails(ctx context.Context, on host.Host, file string, entry *snapshot.Entry) error {
	info, err := host.Follow(ctx, on, file)
	if err != nil {
		return err
	}
	note := readNote(ctx, on, file)
	entry.Size, entry.Version, entry.Time = info.Size, note.EtcdVersion, cmp.Or(entry.Time, note.Time)
	if entry.Revision, err = snapshot.RevisionOf(host.ReaderAt(ctx, on, file)); err != nil {
		entry.Fault = "it cannot be read: " + err.Error()
	}
	return nil
}
