package record

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	// maxPacked is within a Secret's 1 MiB and etcd's default 1.5 MiB for a request.
	maxPacked = 1_000_000
	// maxUnpacked keeps a damaged record from filling the memory.
	maxUnpacked = 256 << 20
)

const (
	// callLimit bounds one call of a remote Backend, with its retries.
	callLimit = 20 * time.Second
	// releaseLimit is short because a lock that is left behind ends by itself.
	releaseLimit = 5 * time.Second
)

// A store is a server's place for one packed record in each workspace.
type store interface {
	place(workspace string) string
	load(ctx context.Context, workspace string) (slot, error)
}

// A slot is what a store held at one moment. write and remove return errChanged
// if it holds something else by then.
type slot struct {
	exists bool
	packed []byte
	write  func(ctx context.Context, packed []byte) error
	remove func(ctx context.Context) error
}

var errChanged = errors.New("another run keeps changing it")

// remote is what the backends on a server have in common.
type remote struct{ store store }

func (b remote) read(ctx context.Context, workspace string) (*Record, slot, error) {
	if err := ValidateWorkspace(workspace); err != nil {
		return nil, slot{}, err
	}
	s, err := b.store.load(ctx, workspace)
	if err != nil || !s.exists {
		return &Record{}, s, err
	}
	r, err := unpack(s.packed)
	return r, s, err
}

// Get implements Backend.
func (b remote) Get(ctx context.Context, workspace string) (*Record, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	r, _, err := b.read(ctx, workspace)
	if err != nil {
		return nil, fmt.Errorf("cannot use the record in %s: %w", b.store.place(workspace), err)
	}
	return r, nil
}

// Put implements Backend.
func (b remote) Put(ctx context.Context, workspace string, r *Record) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	packed, err := packNext(r)
	sent := false
	if err == nil {
		err = settle(ctx, func() error {
			old, s, err := b.read(ctx, workspace)
			switch {
			case err != nil:
				return err
			case sent && bytes.Equal(s.packed, packed):
				return nil // only the answer was lost
			case r.staleOver(old):
				return ErrStale
			}
			sent = true
			return s.write(ctx, packed)
		})
	}
	if err != nil {
		return fmt.Errorf("cannot write the record in %s: %w", b.store.place(workspace), err)
	}
	return nil
}

// Delete implements Backend.
func (b remote) Delete(ctx context.Context, workspace string) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	_, s, err := b.read(ctx, workspace)
	if err == nil && s.exists {
		err = s.remove(ctx)
	}
	if errors.Is(err, errChanged) {
		if _, s, err = b.read(ctx, workspace); err == nil && s.exists {
			err = ErrStale
		}
	}
	if err != nil {
		return fmt.Errorf("cannot delete the record in %s: %w", b.store.place(workspace), err)
	}
	return nil
}

// Fits implements Backend.
func (remote) Fits(r *Record) error {
	if _, err := packNext(r); err != nil {
		return fmt.Errorf("the backend cannot store the record: %w", err)
	}
	return nil
}

// settle repeats a read and a conditional write until nothing comes between them.
func settle(ctx context.Context, attempt func() error) error {
	for {
		if err := attempt(); !errors.Is(err, errChanged) || !pause(ctx, retryInterval) {
			return err
		}
	}
}

// packNext compresses r under its next serial.
func packNext(r *Record) ([]byte, error) {
	next := *r
	next.Serial++
	stored, err := encode(&next)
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
		return nil, fmt.Errorf("%w (%d bytes, %d compressed; the limits are %d and %d): split the configuration, and give each part its own --workspace",
			ErrTooLarge, len(stored), packed.Len(), maxUnpacked, maxPacked)
	}
	return packed.Bytes(), nil
}

func unpack(packed []byte) (*Record, error) {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, damaged()
	}
	stored, err := io.ReadAll(io.LimitReader(r, maxUnpacked))
	if err != nil {
		return nil, damaged()
	}
	return decode(stored)
}
