package recordtest

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"reflect"
	"slices"
	"testing"

	"github.com/etcdform/etcdform/internal/record"
)

const workspace = record.DefaultWorkspace

func holds(t *testing.T, b record.Backend, want *record.Record) {
	t.Helper()
	got, err := b.Get(t.Context(), workspace)
	Is(t, err, nil)
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("the record is %.20v, want %.20v", got, want)
	}
}

func lifeCycle(t *testing.T, s Subject) {
	ctx, b, other := t.Context(), s.Open(t), s.Open(t)
	holds(t, b, &record.Record{})
	Is(t, b.Delete(ctx, workspace), nil)
	Is(t, b.Put(ctx, workspace, Sample(0)), nil)
	holds(t, other, Sample(1))
	Is(t, other.Put(ctx, workspace, Sample(0)), record.ErrStale)
	Is(t, other.Put(ctx, workspace, Sample(1)), nil)
	Is(t, b.Put(ctx, workspace, Sample(1)), record.ErrStale)
	holds(t, b, Sample(2))
	Is(t, b.Delete(ctx, workspace), nil)
	holds(t, other, &record.Record{})
}

func workspaces(t *testing.T, s Subject) {
	ctx, b := t.Context(), s.Open(t)
	lists := func(want ...string) {
		t.Helper()
		if got, err := b.Workspaces(ctx); err != nil || !slices.Equal(got, want) {
			t.Fatalf("the workspaces are %q (%v), want %q", got, err, want)
		}
	}
	Lock(t, b, "only-locked")
	lists()
	for _, name := range []string{"prod-2", "default", "prod", "a"} {
		Is(t, b.Put(ctx, name, Sample(0)), nil)
	}
	lists("a", "default", "prod", "prod-2")
	Is(t, b.Delete(ctx, "default"), nil)
	Is(t, b.Delete(ctx, "prod"), nil)
	lists("a", "prod-2")
}

func size(t *testing.T, s Subject) {
	ctx, b := t.Context(), s.Open(t)
	withKey := func(serial uint64, name []byte) *record.Record {
		return &record.Record{Serial: serial, Resources: []record.Resource{{Key: &record.Key{Name: name}}}}
	}
	noise := make([]byte, 1_100_000)
	rand.Read(noise)
	// Together they are far above the servers' limits, and just below once compressed.
	fitting := slices.Concat(noise[:950_000], make([]byte, 2<<20))
	Is(t, b.Fits(withKey(0, fitting)), nil)
	Is(t, b.Put(ctx, workspace, withKey(0, fitting)), nil)
	if s.Local == nil {
		Is(t, b.Fits(withKey(1, noise)), record.ErrTooLarge)
		Is(t, b.Put(ctx, workspace, withKey(1, noise)), record.ErrTooLarge)
	}
	holds(t, b, withKey(1, fitting))
}

func unusable(t *testing.T, s Subject) {
	ctx, b := t.Context(), s.Open(t)
	packed := func(text string) []byte {
		if s.Local != nil {
			return []byte(text)
		}
		var out bytes.Buffer
		w := gzip.NewWriter(&out)
		_, err := w.Write([]byte(text))
		Is(t, err, nil)
		Is(t, w.Close(), nil)
		return out.Bytes()
	}
	newer := packed(`{"format": 99, "checksum": 7}`)
	for _, tc := range []struct {
		name   string
		stored []byte
		want   error
	}{
		{"empty", []byte{}, record.ErrDamaged},
		{"text", []byte("a note"), record.ErrDamaged},
		{"cut", newer[:len(newer)-3], record.ErrDamaged},
		{"edited", packed(`{"format": 1, "checksum": "sha256:00", "record": {"serial": 1}}`), record.ErrDamaged},
		{"newer", newer, record.ErrNewer},
	} {
		s.Plant(tc.name, tc.stored)
		_, err := b.Get(ctx, tc.name)
		Is(t, err, tc.want)
		Is(t, b.Put(ctx, tc.name, Sample(0)), tc.want)
		Is(t, b.Delete(ctx, tc.name), tc.want)
		if now := s.Stored(tc.name); !bytes.Equal(now, tc.stored) {
			t.Errorf("the %s record became %q", tc.name, now)
		}
	}
}
