package cluster

import (
	"context"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/change"
)

// showCatchingUp reports how much of the leader's database a new member has, until the returned function is called.
func (o *observation) showCatchingUp(ctx context.Context, n *instance) (stop func()) {
	progress := change.Progress{Text: n.name + " is copying the database"}
	for _, voter := range o.where((*instance).votes) {
		if progress.Total == 0 || voter.probed.Status.Header.MemberId == o.state.Leader {
			progress.Total = voter.probed.Status.DbSize
		}
	}
	change.Report(ctx, progress)
	ticking, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for ended := false; !ended; {
			ended = change.Sleep(ticking, 500*time.Millisecond) != nil
			progress.Done = min(max(progress.Done, n.databaseBytes(ctx)), progress.Total)
			change.Report(ctx, progress)
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// databaseBytes is the size of the database, or of the leader's snapshot that is arriving beside it.
func (n *instance) databaseBytes(ctx context.Context) (size int64) {
	dir := path.Dir(n.desired.service.Database())
	// What cannot be read has not arrived.
	names, _ := n.site.ReadDir(ctx, dir)
	for _, name := range names {
		if strings.HasPrefix(name, "tmp") || strings.HasSuffix(name, "db") {
			info, _ := n.site.Stat(ctx, path.Join(dir, name))
			size = max(size, info.Size)
		}
	}
	return size
}
