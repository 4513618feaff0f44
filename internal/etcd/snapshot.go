package etcd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"time"

	"github.com/etcdform/etcdform/internal/change"
)

// snapshotStall is how long a snapshot may deliver nothing.
const snapshotStall = time.Minute

// SaveSnapshot streams the member's database to save. The reader fails in place
// of ending unless the digest that etcd appends is right, so a save that writes
// atomically never keeps a damaged snapshot.
func (c *Client) SaveSnapshot(ctx context.Context, save func(io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(snapshotStall, func() { cancel(errors.New("the snapshot stalled")) })
	defer stall.Stop()
	resp, err := c.SnapshotWithVersion(ctx)
	if err != nil {
		return err
	}
	defer resp.Snapshot.Close()
	var done int64
	return save(&verifier{from: resp.Snapshot, sum: sha256.New(), read: func(n int) {
		stall.Reset(snapshotStall)
		done += int64(n)
		change.Report(ctx, change.Progress{Text: "saving a snapshot", Done: done})
	}})
}

type verifier struct {
	from io.Reader
	read func(n int)
	sum  hash.Hash
	// tail is what has been read and may yet turn out to be the digest.
	tail []byte
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.from.Read(p)
	v.read(n)
	v.tail = append(v.tail, p[:n]...)
	if extra := len(v.tail) - sha256.Size; extra > 0 {
		v.sum.Write(v.tail[:extra])
		v.tail = append(v.tail[:0], v.tail[extra:]...)
	}
	if errors.Is(err, io.EOF) && !bytes.Equal(v.tail, v.sum.Sum(nil)) {
		return n, errors.New("the snapshot is damaged or cut short: it does not match its own checksum")
	}
	return n, err
}
