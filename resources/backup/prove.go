package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/scratchetcd"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/store"
)

// Tools read and restore snapshots on this machine.
type Tools struct {
	Storage snapshot.Storage
	// Etcd is the path of the built-in etcd.
	Etcd string
}

// A voter is a member that serves.
type voter struct {
	name   string
	client *etcd.Client
	status *clientv3.StatusResponse
}

// connectVoters puts the leader last, since a snapshot and a hash each slow their member down.
func connectVoters(ctx context.Context, placements []site.Placement) (voters []voter, err error) {
	running := slices.DeleteFunc(slices.Clone(placements), func(p site.Placement) bool { return !p.Runs() })
	voters, err = site.Map(running, func(p site.Placement) (v voter, err error) {
		if v.client, err = etcd.Connect(ctx, []etcd.Endpoint{p.Client}, etcd.ProbeTimeout); err != nil {
			return v, err
		}
		if v.status, err = probe.Status(ctx, v.client); err != nil {
			v.client.Close()
			return voter{}, errors.New(etcd.Reason(err))
		}
		v.name = p.Name
		return v, nil
	})
	voters = slices.DeleteFunc(voters, func(v voter) bool { return v.name == "" })
	if len(voters) == 0 {
		return nil, errors.Join(err, site.ForEach(placements, func(p site.Placement) error { return p.Unreachable }))
	}
	if at := slices.IndexFunc(voters, func(v voter) bool { return v.status.Leader == v.status.Header.MemberId }); at >= 0 {
		voters = slices.Concat(voters[:at], voters[at+1:], voters[at:at+1])
	}
	return voters, nil
}

func closeVoters(voters []voter) {
	for _, v := range voters {
		v.client.Close()
	}
}

// A proof is a snapshot on this machine that restores, and equals the live cluster.
type proof struct {
	file snapshot.File
	// compressed is the path of the same snapshot as it is uploaded.
	compressed string
	// manifest lacks what is particular to a store.
	manifest store.Manifest
	warnings []string
}

var (
	errCompacted = errors.New("the cluster was compacted beyond the snapshot's revision before the two were compared")
	errDiffers   = errors.New("its keys differ from those of every other member that answers")
)

// compactionTries bounds the snapshots that a compaction may overtake. Compactions are far apart, compared with a snapshot's duration.
const compactionTries = 3

// prove saves a snapshot in dir. If its member's data differs from the others', it tries the next member's.
func (t Tools) prove(ctx context.Context, cluster site.Cluster, dir string) (proof, error) {
	placements, err := cluster.Placements(ctx)
	if err != nil {
		return proof{}, err
	}
	voters, err := connectVoters(ctx, placements)
	if len(voters) == 0 {
		return proof{}, errors.Join(err, change.NoQuorum.Errorf(change.Failed, "no member serves, so there is nothing to prove a snapshot against. "+
			"To keep the data that is left, run `"+hint.Save+" "+hint.File+" FILE`"))
	}
	defer closeVoters(voters)
	var rejected []error
	for at, overtaken := 0, 0; at < len(voters); {
		p, err := t.proveFrom(ctx, voters[at], slices.Concat(voters[at+1:], voters[:at]), filepath.Join(dir, "snapshot"))
		switch {
		case errors.Is(err, errCompacted) && overtaken+1 < compactionTries:
			overtaken++
		case errors.Is(err, errDiffers):
			rejected = append(rejected, fmt.Errorf("member %s: %w", voters[at].name, err))
			at++
		case err != nil:
			return p, fmt.Errorf("the snapshot from member %s: %w", voters[at].name, err)
		default:
			if len(rejected) > 0 && len(p.warnings) == 0 {
				p.warnings = []string{describeOdd(voters[0].name, p.manifest)}
			}
			return p, nil
		}
	}
	return proof{}, change.Corrupt.Errorf(change.Failed, "no two members have the same keys, so no snapshot can be proven:\n%w", errors.Join(rejected...))
}

func describeOdd(member string, m store.Manifest) string {
	return fmt.Sprintf("the keys of member %s differ from those of %s and %s, which the backup has. Replace that member:\n  "+hint.Replace+" %[1]s",
		member, m.Source, m.Witness)
}

func (t Tools) proveFrom(ctx context.Context, source voter, others []voter, file string) (p proof, err error) {
	began := time.Now().UTC()
	if err := source.client.Serves(ctx); err != nil {
		return p, errors.New(etcd.Reason(err))
	}
	err = stream(ctx, source.client, func(r io.Reader) error {
		return writePrivate(file, func(w io.Writer) error {
			_, err := io.Copy(w, r)
			return err
		})
	})
	if err != nil {
		return p, err
	}
	change.Report(ctx, change.Progress{Text: "reading the snapshot"})
	if p.file, err = t.Storage.Inspect(file); err != nil {
		return p, err
	}
	// The restore mostly waits for the disk, so the compression costs little time beside it.
	var compression errgroup.Group
	defer compression.Wait() //nolint:errcheck // only after another failure
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.compressed = file + ".zst"
	compression.Go(func() error { return compress(ctx, file, file+".zst") })
	witnesses := askWitnesses(ctx, p.file, source, others)
	server, err := scratchetcd.Start(ctx, t.Etcd, p.file)
	if err != nil {
		return p, err
	}
	defer server.Stop()
	restored, err := checkRestored(ctx, server.Client, p.file)
	if err != nil {
		return p, err
	}
	p.manifest = store.Manifest{
		ClusterID: fmt.Sprintf("%x", source.status.Header.ClusterId), Time: began, EtcdVersion: source.status.Version,
		Revision: restored.Revision, Keys: p.file.Keys, Hash: restored.Sum, Size: p.file.Size, Source: source.name,
	}
	var odd []string
	if p.manifest.Witness, odd, err = findWitness(ctx, server.Client, restored, witnesses); err != nil {
		return p, err
	}
	for _, member := range odd {
		p.warnings = append(p.warnings, describeOdd(member, p.manifest))
	}
	p.manifest.Alarms = alarmsOf(ctx, p.file, append(others, source))
	return p, compression.Wait()
}

func compress(ctx context.Context, from, to string) error {
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	return writePrivate(to, func(w io.Writer) error {
		return store.Compress(w, change.Interruptible(ctx, file))
	})
}

// alarmsOf returns the alarms in the snapshot, and the alarms that have been raised since.
func alarmsOf(ctx context.Context, file snapshot.File, voters []voter) (alarms []string) {
	for _, alarm := range file.Alarms {
		alarms = append(alarms, alarm.String())
	}
	alarms = append(alarms, slices.Concat(parallel.Map(voters, func(v voter) []string {
		status, _ := probe.Status(ctx, v.client) // the earlier status stands in
		return etcd.Alarms(cmp.Or(status, v.status))
	})...)...)
	slices.Sort(alarms)
	return slices.Compact(alarms)
}
