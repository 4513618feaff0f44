package local

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/record"
)

var creation = record.Update{Files: []string{"main.hcl"}, Created: []record.Cluster{{Address: "etcd_cluster.main"}}}

func run(t *testing.T, l Backend, u record.Update) *record.Record {
	t.Helper()
	ctx, unlock, err := l.Lock(t.Context(), record.DefaultWorkspace, record.NewHolder("apply"))
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	old, err := l.Get(ctx, record.DefaultWorkspace)
	if err != nil {
		t.Fatal(err)
	}
	saveErr := record.Save(ctx, l, record.DefaultWorkspace, old, old.With(u))
	now, err := l.Get(ctx, record.DefaultWorkspace)
	if err := errors.Join(saveErr, err); err != nil {
		t.Fatal(err)
	}
	return now
}

func TestLifeCycle(t *testing.T) {
	l := Backend{Dir: filepath.Join(t.TempDir(), ".etcdform")}
	run(t, l, creation)
	if r := run(t, l, creation); r.Serial != 1 || r.Empty() {
		t.Errorf("after a run that changed nothing: %+v", r)
	}
	if text, err := os.ReadFile(filepath.Join(l.Dir, ".gitignore")); string(text) != "*\n" {
		t.Errorf(".gitignore: %q, %v", text, err)
	}
	chosen := Backend{Dir: t.TempDir()}
	run(t, chosen, creation)
	if _, err := os.Stat(filepath.Join(chosen.Dir, ".gitignore")); err == nil {
		t.Error("a directory of the user's is hidden from git")
	}
	if r := run(t, Backend{Dir: l.Dir, Root: "/other"}, record.Update{}); !r.Empty() {
		t.Errorf("another root sees %+v", r)
	}
	if err := l.Put(t.Context(), record.DefaultWorkspace, &record.Record{}); !errors.Is(err, record.ErrStale) {
		t.Errorf("stale write: %v", err)
	}
	run(t, l, record.Update{Erased: []string{"etcd_cluster.main"}})
	if _, err := os.Stat(l.Dir); err == nil {
		t.Error("the directory outlived its last record")
	}
}

func TestUnusableRecordIsKept(t *testing.T) {
	sound, _ := record.Encode(new(record.Record).With(creation))
	for stored, want := range map[string]error{
		"": record.ErrDamaged,
		strings.Replace(string(sound), "main", "mane", 1): record.ErrDamaged,
		`{"checksum": 7, "format": 2}`:                    record.ErrNewer,
	} {
		l := Backend{Dir: t.TempDir()}
		if err := os.WriteFile(l.path(record.DefaultWorkspace), []byte(stored), 0o600); err != nil {
			t.Fatal(err)
		}
		put, del := l.Put(t.Context(), record.DefaultWorkspace, &record.Record{}), l.Delete(t.Context(), record.DefaultWorkspace)
		if now, _ := os.ReadFile(l.path(record.DefaultWorkspace)); !errors.Is(put, want) || !errors.Is(del, want) || string(now) != stored {
			t.Errorf("%q: %v, %v; now %q", stored, put, del, now)
		}
	}
}

func TestLockNamesHolder(t *testing.T) {
	l, first := Backend{Dir: t.TempDir()}, record.NewHolder("destroy")
	_, unlock, err := l.Lock(t.Context(), record.DefaultWorkspace, first)
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	_, _, err = l.Lock(t.Context(), record.DefaultWorkspace, record.NewHolder("apply"))
	if err == nil || !strings.Contains(err.Error(), first.String()) {
		t.Errorf("second lock: %v", err)
	}
}

func TestSpareStandsIn(t *testing.T) {
	// Not even root can write there.
	l := Backend{Dir: "/proc/sys/.etcdform", Spare: t.TempDir()}
	if r := run(t, l, creation); r.Serial != 1 {
		t.Errorf("got %+v", r)
	}
}
