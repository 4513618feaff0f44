package etcd

import (
	"cmp"
	"context"
	"time"
)

// hashTimeout allows for a read of the whole database.
const hashTimeout = 5 * time.Minute

// A Hash covers the keys and their history, from the last compaction up to a revision. Two can be compared only if both
// revisions are the same.
type Hash struct {
	Sum                 uint32
	Revision, Compacted int64
}

// Hash asks the client's own member. Revision 0 is the current one.
func (c *Client) Hash(ctx context.Context, revision int64) (Hash, error) {
	ctx, cancel := context.WithTimeout(ctx, hashTimeout)
	defer cancel()
	answer, err := c.HashKV(ctx, c.Endpoint.URL, revision)
	if err != nil {
		return Hash{}, err
	}
	if revision == 0 {
		// Before etcd 3.6, the answer has the revision only in its header.
		revision = cmp.Or(answer.HashRevision, answer.Header.Revision)
	}
	return Hash{Sum: answer.Hash, Revision: revision, Compacted: answer.CompactRevision}, nil
}
