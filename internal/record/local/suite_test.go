package local_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/record/local"
	"github.com/etcdform/etcdform/internal/record/recordtest"
)

func TestLocal(t *testing.T) {
	t.Parallel()
	recordtest.Run(t, func(t *testing.T) recordtest.Subject {
		dir := t.TempDir()
		recordtest.OK(t, local.Backend{Dir: dir, Root: "/another"}.Put(t.Context(), "unseen", recordtest.Sample(0)))
		return recordtest.Subject{
			Config: recordtest.Config{Local: &record.Local{Dir: dir}},
			Plant:  func(workspace string, stored []byte) { recordtest.Write(t, dir, workspace+".json", stored) },
			Stored: func(workspace string) []byte {
				stored, err := os.ReadFile(filepath.Join(dir, workspace+".json"))
				recordtest.OK(t, err)
				return stored
			},
		}
	})
}
