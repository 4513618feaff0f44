package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/snapshot"
)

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
		return hash, fmt.Errorf("it has %d keys at revision %d, but the restored etcd serves %d at revision %d",
			file.Keys, file.Revision, all.Count, hash.Revision)
	}
	return hash, nil
}

// A witness is a member whose keys a snapshot is compared with.
type witness struct {
	name string
	// hash asks the member once.
	hash func() (etcd.Hash, error)
}

// askWitnesses puts the source last. It asks the first at once, while the snapshot is being restored and before a
// compaction can pass its revision. The others are asked only if needed: a member applies no write while it hashes.
func askWitnesses(ctx context.Context, file snapshot.File, source voter, others []voter) (all []witness) {
	for _, v := range append(slices.Clip(others), source) {
		all = append(all, witness{v.name, sync.OnceValues(func() (etcd.Hash, error) { return liveHash(ctx, v.client, file) })})
	}
	go all[0].hash() //nolint:errcheck // findWitness gets the same answer
	return all
}

// liveHash is zero for a member that lacks the snapshot's revision.
func liveHash(ctx context.Context, member *etcd.Client, file snapshot.File) (etcd.Hash, error) {
	// After this read the member has applied all that the snapshot has.
	if err := member.Serves(ctx); err != nil {
		return etcd.Hash{}, errors.New(etcd.Reason(err))
	}
	live, err := member.Hash(ctx, file.Revision)
	if etcd.Is(err, rpctypes.ErrCompacted) || (err == nil && max(0, live.Compacted) < file.Compacted) {
		// Asked for the very revision of a compaction, etcd refuses, or gives the hash from before that compaction.
		live, err = member.Hash(ctx, 0)
	}
	switch {
	case etcd.Is(err, rpctypes.ErrFutureRev):
		return etcd.Hash{}, nil
	case err != nil:
		return live, errors.New("the member gives no hash: " + etcd.Reason(err))
	case live.Revision != file.Revision:
		return live, errCompacted
	}
	return live, nil
}

// findWitness returns a member whose keys equal the restored ones, and the members whose keys differ. A member's own
// snapshot has its own damage, so the source counts only if no other answers.
func findWitness(ctx context.Context, scratch *etcd.Client, restored etcd.Hash, witnesses []witness) (agrees string, odd []string, err error) {
	for i, w := range witnesses {
		if i == len(witnesses)-1 && len(odd) > 0 {
			return "", odd, errDiffers
		}
		change.Report(ctx, change.Progress{Text: "comparing with member " + w.name})
		var live etcd.Hash
		if live, err = w.hash(); errors.Is(err, errCompacted) {
			return "", nil, err
		} else if err != nil {
			continue
		}
		if live.Revision != 0 && live.Compacted > restored.Compacted {
			// The member has been compacted since the snapshot.
			if restored, err = compactAndHash(ctx, scratch, live.Compacted); err != nil {
				return "", nil, errors.New("compact the restored etcd: " + etcd.Reason(err))
			}
		}
		if live == restored {
			return w.name, odd, nil
		}
		odd = append(odd, w.name)
	}
	return "", nil, cmp.Or(err, errors.New("it restores to other keys than the member has"))
}

func compactAndHash(ctx context.Context, scratch *etcd.Client, revision int64) (etcd.Hash, error) {
	compacting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if _, err := scratch.Compact(compacting, revision); err != nil {
		return etcd.Hash{}, err
	}
	return scratch.Hash(ctx, 0)
}
