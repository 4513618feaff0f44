// Package remote is what the backends on a server have in common: compression, conditional writes and renewed locks.
package remote

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/record"
)

const (
	// maxPacked is within a Secret's 1 MiB and etcd's default 1.5 MiB for a request.
	maxPacked = 1_000_000
	// maxUnpacked keeps a damaged record from filling the memory.
	maxUnpacked = 256 << 20
)

const (
	// CallLimit bounds one call of a remote Backend, with its retries.
	CallLimit = 20 * time.Second
	// ReleaseLimit is short because a lock that is left behind ends by itself.
	ReleaseLimit = 5 * time.Second
	// RetryInterval is the pause between two attempts.
	RetryInterval = 100 * time.Millisecond
)

// A Store is a server's place for one packed record in each workspace.
type Store interface {
	// Place names the record in messages.
	Place(workspace string) string
	Load(ctx context.Context, workspace string) (Slot, error)
}

// A Slot is what a Store held at one moment. Write and Remove return ErrChanged
// if the Store holds something else by then.
type Slot struct {
	Exists bool
	Packed []byte
	Write  func(ctx context.Context, packed []byte) error
	Remove func(ctx context.Context) error
}

// ErrChanged is a conditional write that another run has preceded.
var ErrChanged = errors.New("another run keeps changing it")

// Records implements the methods of record.Backend that read and write a record.
type Records struct{ Store Store }

func (b Records) read(ctx context.Context, workspace string) (*record.Record, Slot, error) {
	if err := record.ValidateWorkspace(workspace); err != nil {
		return nil, Slot{}, err
	}
	s, err := b.Store.Load(ctx, workspace)
	if err != nil || !s.Exists {
		return &record.Record{}, s, err
	}
	r, err := unpack(s.Packed)
	return r, s, err
}

func (b Records) Get(ctx context.Context, workspace string) (*record.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, CallLimit)
	defer cancel()
	r, _, err := b.read(ctx, workspace)
	if err != nil {
		return nil, fmt.Errorf("cannot use the record in %s: %w", b.Store.Place(workspace), err)
	}
	return r, nil
}

func (b Records) Put(ctx context.Context, workspace string, r *record.Record) error {
	ctx, cancel := context.WithTimeout(ctx, CallLimit)
	defer cancel()
	packed, err := packNext(r)
	sent := false
	if err == nil {
		err = RetryOnChange(ctx, func() error {
			old, s, err := b.read(ctx, workspace)
			switch {
			case err != nil:
				return err
			case sent && bytes.Equal(s.Packed, packed):
				return nil // only the answer was lost
			case r.StaleOver(old):
				return record.ErrStale
			}
			sent = true
			return s.Write(ctx, packed)
		})
	}
	if err != nil {
		return fmt.Errorf("cannot write the record in %s: %w", b.Store.Place(workspace), err)
	}
	return nil
}

func (b Records) Delete(ctx context.Context, workspace string) error {
	ctx, cancel := context.WithTimeout(ctx, CallLimit)
	defer cancel()
	_, s, err := b.read(ctx, workspace)
	if err == nil && s.Exists {
		err = s.Remove(ctx)
	}
	if errors.Is(err, ErrChanged) {
		if _, s, err = b.read(ctx, workspace); err == nil && s.Exists {
			err = record.ErrStale
		}
	}
	if err != nil {
		return fmt.Errorf("cannot delete the record in %s: %w", b.Store.Place(workspace), err)
	}
	return nil
}

func (Records) Fits(r *record.Record) error {
	if _, err := packNext(r); err != nil {
		return fmt.Errorf("the backend cannot store the record: %w", err)
	}
	return nil
}

// RetryOnChange repeats a read and a conditional write until nothing comes between them.
func RetryOnChange(ctx context.Context, attempt func() error) error {
	for {
		if err := attempt(); !errors.Is(err, ErrChanged) || change.Sleep(ctx, RetryInterval) != nil {
			return err
		}
	}
}

// packNext compresses r under its next serial.
func packNext(r *record.Record) ([]byte, error) {
	next := *r
	next.Serial++
	stored, err := record.Encode(&next)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err = w.Write(stored)
	if err := errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	if packed.Len() > maxPacked || len(stored) > maxUnpacked {
		return nil, fmt.Errorf("%w (%d bytes, %d compressed; the limits are %d and %d):"+
			" split the configuration, and give each part its own "+hint.Workspace,
			record.ErrTooLarge, len(stored), packed.Len(), maxUnpacked, maxPacked)
	}
	return packed.Bytes(), nil
}

func unpack(packed []byte) (*record.Record, error) {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, record.ErrDamaged
	}
	stored, err := io.ReadAll(io.LimitReader(r, maxUnpacked))
	if err != nil {
		return nil, record.ErrDamaged
	}
	return record.Decode(stored)
}

// LockTTL is how long a remote lock outlasts its last renewal.
const LockTTL = 10 * time.Second

// A holder that cannot renew gives up lockMargin before another could get in.
const (
	lockMargin    = time.Second
	renewInterval = time.Second
)

// Renewing is the watch, for record.Hold, of a lock whose LockTTL began no sooner than since.
func Renewing(since time.Time, renew func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for change.Sleep(ctx, renewInterval) == nil {
			began := time.Now()
			inTime, cancel := context.WithDeadline(ctx, since.Add(LockTTL-lockMargin))
			err := renew(inTime)
			for err != nil && !errors.Is(err, record.ErrTakenAway) && change.Sleep(inTime, RetryInterval) == nil {
				began = time.Now()
				err = renew(inTime)
			}
			cancel()
			if errors.Is(err, record.ErrTakenAway) {
				return record.ErrTakenAway
			} else if err != nil {
				return fmt.Errorf("it could not be renewed: %w", err)
			}
			since = began
		}
		return nil
	}
}
