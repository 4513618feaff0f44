package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
)

var errCompactions = errors.New("the members are at different compactions")

// Hashes returns the voters' hashes at one revision and one compaction. That of a member which lacks the revision is zero.
// It asks one member at a time, since a member applies no write while it hashes.
func Hashes(ctx context.Context, voters []*etcd.Client) (hashes []etcd.Hash, err error) {
	const tries = 4
	for try := range tries {
		// Asked for the very revision of a compaction, etcd refuses, or gives the hash from before that compaction.
		// Nothing is being written then, so every second try asks for the current revision.
		if hashes, err = hashesAt(ctx, voters, try%2 == 1); !errors.Is(err, errCompactions) {
			return hashes, err
		}
		if err := change.Sleep(ctx, time.Duration(try)*200*time.Millisecond); err != nil {
			return nil, err
		}
	}
	return nil, err
}

func hashesAt(ctx context.Context, voters []*etcd.Client, current bool) (hashes []etcd.Hash, err error) {
	revision, err := highestRevision(ctx, voters)
	if err != nil {
		return nil, err
	}
	asked := revision
	if current {
		asked = 0
	}
	for _, c := range voters {
		// After this read a sound member has the revision.
		own, err := highestRevision(ctx, []*etcd.Client{c})
		if err != nil {
			return nil, err
		} else if own < revision {
			hashes = append(hashes, etcd.Hash{})
			continue
		}
		hash, err := c.Hash(ctx, asked)
		otherCompaction := func(h etcd.Hash) bool { return h != etcd.Hash{} && h.Compacted != hash.Compacted }
		switch {
		case err != nil && !etcd.Is(err, rpctypes.ErrCompacted):
			return nil, fmt.Errorf("%s gives no hash: %s", c.Endpoint.URL, etcd.Reason(err))
		case err != nil || hash.Revision != revision || slices.ContainsFunc(hashes, otherCompaction):
			return nil, errCompactions
		}
		hashes = append(hashes, hash)
	}
	return hashes, nil
}

func highestRevision(ctx context.Context, voters []*etcd.Client) (revision int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*etcd.ProbeTimeout)
	defer cancel()
	for _, c := range voters {
		read, err := c.Header(ctx)
		if err != nil {
			return 0, fmt.Errorf("%s does not serve: %s", c.Endpoint.URL, etcd.Reason(err))
		}
		revision = max(revision, read.Revision)
	}
	return revision, nil
}
