package converge

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/test/advice"
)

func TestAdviceOnWhatIsInTheWay(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	type planner func(context.Context, host.Host) ([]change.Change, error)
	refusal := func(plan planner) string {
		_, err := plan(t.Context(), &host.Local{})
		return fmt.Sprint(err)
	}
	converges := func(plan planner) {
		t.Helper()
		changes, err := plan(t.Context(), &host.Local{})
		must(err)
		for _, c := range changes {
			must(c.Do(t.Context()))
		}
		if left, err := plan(t.Context(), &host.Local{}); len(changes) == 0 || len(left) > 0 || err != nil {
			t.Fatalf("%d changes were made, and %d are left: %v", len(changes), len(left), err)
		}
	}
	path := filepath.Join(t.TempDir(), "etcd")
	file, directory := File{Path: path, Content: []byte("text"), Mode: 0o600}, Directory{Path: path, Mode: 0o700}

	must(os.Mkdir(path, 0o700))
	advice.Words("is a directory, where a file belongs: move it away").In(t, refusal(file.Plan))
	must(os.Rename(path, path+".directory"))
	converges(file.Plan)

	advice.Words("is not a directory: move it away, or choose another path").In(t, refusal(directory.Plan))
	converges(Directory{Path: path + "-other", Mode: 0o700}.Plan)
	must(os.Rename(path, path+".file"))
	converges(directory.Plan)
}
