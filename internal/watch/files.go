package watch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/monitor"
	"github.com/etcdform/etcdform/internal/run"
)

// Files are one reading of the configuration. Options.Hide and Options.Logger know its secrets.
type Files struct {
	Config  *config.Config
	Options run.Options

	digest string
	// stores are the stores that get backups.
	stores []*config.Store
}

// prepare checks what loading leaves open, and narrows the files to the chosen cluster.
func (f *Files) prepare(o Options) error {
	if len(f.Config.Blocks) == 0 {
		return change.Refuse("the files declare nothing to watch")
	}
	if name := f.Options.Cluster; name != "" && len(f.Options.Targets) == 0 {
		f.Options.Targets = f.Config.BlocksOf(name)
		if len(f.Options.Targets) == 0 {
			return change.Refuse("the files have no cluster named %s", name)
		}
	}
	if err := run.Validate(f.Config, f.Options); err != nil {
		return err
	}
	covers, err := f.Config.Target(f.Options.Targets, true)
	if err != nil {
		return err
	}
	f.digest = f.Config.Digest()
	f.stores = slices.DeleteFunc(slices.Clone(f.Config.Stores), func(s *config.Store) bool { return s.Spec.Interval == 0 || !covers(s.Block) })
	if len(f.stores) > 0 {
		return o.NoTools
	}
	return nil
}

// steadyTime is how long an edit must stand. An editor, or git, may be in the middle of writing.
const steadyTime = 500 * time.Millisecond

// reload reads the files again, and keeps the last good ones if that fails.
func (w *watch) reload(ctx context.Context) *Files {
	last := w.files.Load()
	next, err := w.read()
	if err == nil && next.digest != last.digest {
		edited := next.digest
		if change.Sleep(ctx, steadyTime) != nil {
			return last
		}
		if next, err = w.read(); err == nil && next.digest != edited {
			return last
		}
	}
	if err != nil {
		why := last.Options.Hide(withoutSource(err))
		w.tell(ctx, "files", item{why, slog.LevelError, "the files are broken, so the last good ones are used", []slog.Attr{
			slog.String("code", string(change.InvalidConfig)), slog.String("error", why),
		}})
		w.board.Update(func(s *monitor.State) { s.BrokenFiles = why })
		return last
	}
	w.tell(ctx, "files")
	w.board.Update(func(s *monitor.State) { s.BrokenFiles = "" })
	w.files.Store(next)
	if next.digest != last.digest {
		w.log(ctx, slog.LevelInfo, "the files have changed")
	}
	return next
}

func (w *watch) read() (*Files, error) {
	files, err := w.Load()
	if err != nil {
		return nil, err
	}
	return files, files.prepare(w.Options)
}

// withoutSource leaves out snippets and details, which may have a secret that is not yet known as one.
func withoutSource(err error) string {
	invalid, is := errors.AsType[*config.Error](err)
	if !is || len(invalid.Diagnostics) == 0 {
		return err.Error()
	}
	var places []string
	for _, d := range invalid.Diagnostics {
		if d.Subject == nil {
			places = append(places, d.Summary)
		} else {
			places = append(places, fmt.Sprintf("%s, line %d: %s", d.Subject.Filename, d.Subject.Start.Line, d.Summary))
		}
	}
	return strings.Join(append(places, "For the details, run `"+hint.Validate+"`"), ". ")
}
