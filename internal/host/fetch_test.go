package host_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/test/advice"
)

func TestFetchOfAFileThatChanges(t *testing.T) {
	dir := t.TempDir()
	source, content := filepath.Join(dir, "db"), bytes.Repeat([]byte("etcd"), 1<<20+100)
	rewrite := func() {
		content[0]++
		content = append(content, 'x')
		if err := os.WriteFile(source, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// fetch changes the file's first block, after it has been copied, in so many passes.
	fetch := func(name string, changes int) error {
		ctx := change.WithProgress(t.Context(), func(p change.Progress) {
			if p.Done == p.Total && changes > 0 {
				changes--
				rewrite()
			}
		})
		return host.Fetch(ctx, &host.Local{}, source, filepath.Join(dir, name))
	}
	rewrite()
	err := fetch("busy", 1000)
	if err == nil {
		t.Fatal("a file that never rests was copied")
	}
	advice.Words("stop the member that writes it").In(t, err.Error())
	if err := fetch("calm", 2); err != nil {
		t.Fatal(err)
	}
	if copied, err := os.ReadFile(filepath.Join(dir, "calm")); err != nil || !bytes.Equal(copied, content) {
		t.Fatalf("the copy differs from the file (%v)", err)
	}
}
