package snapshot

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"testing"

	bolt "go.etcd.io/bbolt"
)

func database(t testing.TB, writes, valueSize int, compacted uint64) []byte {
	file := filepath.Join(t.TempDir(), "db")
	db, err := bolt.Open(file, 0o600, &bolt.Options{NoSync: true})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	stored := func(main uint64) []byte {
		return append(binary.BigEndian.AppendUint64(nil, main), "_\x00\x00\x00\x00\x00\x00\x00\x00"...)
	}
	var snapshot bytes.Buffer
	err = errors.Join(db.Update(func(tx *bolt.Tx) error {
		keys, keysErr := tx.CreateBucket([]byte("key"))
		meta, err := tx.CreateBucket([]byte("meta"))
		if err = errors.Join(err, keysErr); err == nil && compacted > 0 {
			err = meta.Put([]byte(CompactionKey), stored(compacted))
		}
		for i := 0; i < writes && err == nil; i++ {
			err = keys.Put(stored(uint64(i+2)), make([]byte, valueSize))
		}
		return err
	}), db.View(func(tx *bolt.Tx) error {
		_, err := tx.WriteTo(&snapshot)
		return err
	}), os.Remove(file))
	if err != nil {
		t.Fatal(err)
	}
	return snapshot.Bytes()
}

func TestRevisionOf(t *testing.T) {
	for name, c := range map[string]struct {
		writes, valueSize int
		compacted         uint64
		want              int64
	}{
		"no write":                       {want: 1},
		"a bucket within its parent":     {writes: 2, valueSize: 5, want: 3},
		"three levels":                   {writes: 20_000, valueSize: 300, compacted: 70, want: 20_001},
		"values of many pages":           {writes: 9, valueSize: 100_000, want: 10},
		"the last write was compacted":   {writes: 50, valueSize: 300, compacted: 90, want: 90},
		"every write has been compacted": {compacted: 7, want: 7},
	} {
		if got, err := RevisionOf(bytes.NewReader(database(t, c.writes, c.valueSize, c.compacted))); err != nil || got != c.want {
			t.Errorf("%s: got %d, %v; want %d", name, got, err, c.want)
		}
	}
}

func FuzzRevisionOf(f *testing.F) {
	sound := database(f, 40, 300, 0)
	for _, seed := range [][]byte{nil, sound, sound[:len(sound)/2], append(sound[:40:40], bytes.Repeat([]byte{0xff}, len(sound))...), make([]byte, 9000)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if revision, err := RevisionOf(bytes.NewReader(file)); err == nil && revision < 1 {
			t.Fatalf("got revision %d without an error", revision)
		}
	})
}
