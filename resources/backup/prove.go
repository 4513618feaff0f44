package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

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
	if voters = slices.DeleteFunc(voters, func(v voter) bool { return v.name == "" }); len(voters) == 0 {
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
	// manifest lacks what is particular to a store.
	manifest store.Manifest
	warnings []string
}

var (
	errCompacted = errors.New("the cluster was compacted beyond the snapshot's revision before the two were compared")
	errDiffers   = errors.New("its keys differ from those of every other member that answers")
)

// compactionTries is how many snapshots may be overtaken. A compaction is rare beside the time of a snapshot.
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
			rejected, at = append(rejected, fmt.Errorf("member %s: %w", voters[at].name, err)), at+1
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
	} else if p.file, err = t.Storage.Inspect(file); err != nil {
		return p, err
	}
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
	if p.manifest.Witness, odd, err = findWitness(ctx, server.Client, restored, source, others); err != nil {
		return p, err
	}
	for _, member := range odd {
		p.warnings = append(p.warnings, describeOdd(member, p.manifest))
	}
	p.manifest.Alarms = alarmsOf(ctx, p.file, append(others, source))
	return p, nil
}

// checkRestored returns the hash of a scratch etcd that serves as many keys as its snapshot has, at the same revision.
func checkRestored(ctx context.Context, scratch *etcd.Client, file snapshot.File) (etcd.Hash, error) {
	change.Report(ctx, change.Progress{Text: "hashing the restored keys"})
	hash, err := scratch.Hash(ctx, 0)
	if err != nil {
		return hash, errors.New("the restored etcd gives no hash: " + etcd.Reason(err))
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	all, err := scratch.Get(ctx, "\x00", clientv3.WithFromKey(), clientv3.WithCountOnly())
	if err != nil {
		return hash, errors.New("the restored etcd does not count its keys: " + etcd.Reason(err))
	} else if all.Count != file.Keys || hash.Revision != file.Revision {
		return hash, fmt.Errorf("it has %d keys at revision %d, but the restored etcd serves %d at revision %d", file.Keys, file.Revision, all.Count, hash.Revision)
	}
	return hash, nil
}

// findWitness returns a member whose keys equal the restored ones, and those that were found to differ. A member's own
// snapshot has its own damage, so the source counts only if no other answers. One is asked at a time: a member applies
// no write while it hashes.
func findWitness(ctx context.Context, scratch *etcd.Client, restored etcd.Hash, source voter, others []voter) (witness string, odd []string, err error) {
	for _, v := range append(slices.Clip(others), source) {
		if v.name == source.name && len(odd) > 0 {
			return "", odd, errDiffers
		}
		change.Report(ctx, change.Progress{Text: "comparing with member " + v.name})
		var equal bool
		switch equal, err = sameKeys(ctx, scratch, &restored, v.client); {
		case equal:
			return v.name, odd, nil
		case err == nil:
			odd = append(odd, v.name)
		case errors.Is(err, errCompacted):
			return "", nil, err
		}
	}
	return "", nil, cmp.Or(err, errors.New("it restores to other keys than the member has"))
}

// sameKeys compacts the scratch etcd, and updates its hash, if the live member has been compacted since the snapshot.
func sameKeys(ctx context.Context, scratch *etcd.Client, restored *etcd.Hash, member *etcd.Client) (bool, error) {
	// After this read the member has applied all that the snapshot has.
	if err := member.Serves(ctx); err != nil {
		return false, errors.New(etcd.Reason(err))
	}
	live, err := member.Hash(ctx, restored.Revision)
	if etcd.Is(err, rpctypes.ErrCompacted) || (err == nil && live.Compacted < restored.Compacted) {
		// Asked for the very revision of a compaction, etcd refuses, or gives the hash from before that compaction.
		live, err = member.Hash(ctx, 0)
	}
	switch {
	case etcd.Is(err, rpctypes.ErrFutureRev):
		return false, nil
	case err != nil:
		return false, errors.New("the member gives no hash: " + etcd.Reason(err))
	case live.Revision != restored.Revision:
		return false, errCompacted
	case live.Compacted > restored.Compacted:
		if *restored, err = compactAndHash(ctx, scratch, live.Compacted); err != nil {
			return false, errors.New("compact the restored etcd: " + etcd.Reason(err))
		}
	}
	return live == *restored, nil
}

func compactAndHash(ctx context.Context, scratch *etcd.Client, revision int64) (etcd.Hash, error) {
	compacting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if _, err := scratch.Compact(compacting, revision); err != nil {
		return etcd.Hash{}, err
	}
	return scratch.Hash(ctx, 0)
}

// alarmsOf returns those in the snapshot, and those that have been raised since.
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
