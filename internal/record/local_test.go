package record

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var founding = Update{Files: []string{"main.hcl"}, Founded: []Cluster{{Address: "etcd_cluster.main"}}}

func run(t *testing.T, l Local, u Update) *Record {
	t.Helper()
	ctx, unlock, err := l.Lock(t.Context(), DefaultWorkspace, NewHolder("apply"))
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	old, err := l.Get(ctx, DefaultWorkspace)
	if err != nil {
		t.Fatal(err)
	}
	saveErr := Save(ctx, l, DefaultWorkspace, old, old.With(u))
	now, err := l.Get(ctx, DefaultWorkspace)
	if err := errors.Join(saveErr, err); err != nil {
		t.Fatal(err)
	}
	return now
}

func TestLifeCycle(t *testing.T) {
	l := Local{Dir: filepath.Join(t.TempDir(), ".etcdform")}
	run(t, l, founding)
	if r := run(t, l, founding); r.Serial != 1 || r.Empty() {
		t.Errorf("after a run that changed nothing: %+v", r)
	}
	if text, err := os.ReadFile(filepath.Join(l.Dir, ".gitignore")); string(text) != "*\n" {
		t.Errorf(".gitignore: %q, %v", text, err)
	}
	chosen := Local{Dir: t.TempDir()}
	run(t, chosen, founding)
	if _, err := os.Stat(filepath.Join(chosen.Dir, ".gitignore")); err == nil {
		t.Error("a directory of the user's is hidden from git")
	}
	if r := run(t, Local{Dir: l.Dir, Root: "/other"}, Update{}); !r.Empty() {
		t.Errorf("another root sees %+v", r)
	}
	if err := l.Put(t.Context(), DefaultWorkspace, &Record{}); !errors.Is(err, ErrStale) {
		t.Errorf("stale write: %v", err)
	}
	run(t, l, Update{Erased: []string{"etcd_cluster.main"}})
	if _, err := os.Stat(l.Dir); err == nil {
		t.Error("the directory outlived its last record")
	}
}

func TestUnusableRecordIsKept(t *testing.T) {
	sound, _ := encode(new(Record).With(founding))
	for stored, want := range map[string]error{
		"": ErrDamaged,
		strings.Replace(string(sound), "main", "mane", 1): ErrDamaged,
		`{"checksum": 7, "format": 2}`:                    ErrNewer,
	} {
		l := Local{Dir: t.TempDir()}
		if err := os.WriteFile(l.path(DefaultWorkspace), []byte(stored), 0o600); err != nil {
			t.Fatal(err)
		}
		put, del := l.Put(t.Context(), DefaultWorkspace, &Record{}), l.Delete(t.Context(), DefaultWorkspace)
		if now, _ := os.ReadFile(l.path(DefaultWorkspace)); !errors.Is(put, want) || !errors.Is(del, want) || string(now) != stored {
			t.Errorf("%q: %v, %v; now %q", stored, put, del, now)
		}
	}
}

func TestLargeRecordIsChecked(t *testing.T) {
	stored, _ := encode(&Record{Files: []string{strings.Repeat("a", readableSize)}})
	if r, err := decode(stored); err != nil || len(r.Files[0]) != readableSize {
		t.Fatal(err)
	}
	for _, c := range []struct {
		old, new string
		want     error
	}{{"aaa", "aba", ErrDamaged}, {"}\n", "", ErrDamaged}, {`"format":1`, `"format":2`, ErrNewer}, {`"files":`, `"files": `, nil}} {
		if _, err := decode([]byte(strings.Replace(string(stored), c.old, c.new, 1))); !errors.Is(err, c.want) {
			t.Errorf("with %q for %q: got %v, want %v", c.new, c.old, err, c.want)
		}
	}
}

func TestLockNamesHolder(t *testing.T) {
	l, first := Local{Dir: t.TempDir()}, NewHolder("destroy")
	_, unlock, err := l.Lock(t.Context(), DefaultWorkspace, first)
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	if _, _, err = l.Lock(t.Context(), DefaultWorkspace, NewHolder("apply")); err == nil || !strings.Contains(err.Error(), first.String()) {
		t.Errorf("second lock: %v", err)
	}
}

func TestSpareStandsIn(t *testing.T) {
	// Not even root can write there.
	l := Local{Dir: "/proc/sys/.etcdform", Spare: t.TempDir()}
	if r := run(t, l, founding); r.Serial != 1 {
		t.Errorf("got %+v", r)
	}
}
