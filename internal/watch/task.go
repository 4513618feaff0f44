package watch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/monitor"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/run"
)

// A task reports how one kind of work goes. It is safe for concurrent use.
type task struct {
	watch *watch
	id    monitor.TaskID
}

func (w *watch) newTask(name, subject string) task {
	t := task{w, monitor.TaskID{Name: name, Subject: subject}}
	w.board.Update(func(s *monitor.State) {
		if _, known := s.Tasks[t.id]; !known {
			s.Tasks[t.id] = monitor.Task{}
		}
	})
	return t
}

func (t task) topic() string { return t.id.Name + " " + t.id.Subject }

// ended ignores work that the end of the watch has cut short.
func (t task) ended(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	t.watch.board.Update(func(s *monitor.State) {
		state := monitor.Task{LastSuccess: time.Now()}
		if err != nil {
			state = monitor.Task{LastSuccess: s.Tasks[t.id].LastSuccess, Error: t.watch.files.Load().Options.Hide(err.Error())}
		}
		s.Tasks[t.id] = state
	})
	if err == nil {
		t.watch.tell(ctx, t.topic())
		return
	}
	message := t.id.Name + " failed"
	if change.CodeOf(err) == change.OutdatedFiles {
		message = "the files are outdated"
	}
	t.watch.tell(ctx, t.topic(), item{err.Error(), slog.LevelError, message, []slog.Attr{
		slog.String("subject", t.id.Subject), slog.String("code", string(change.CodeOf(err))), slog.String("error", err.Error()),
	}})
}

func (t task) forget() {
	t.watch.board.Update(func(s *monitor.State) { delete(s.Tasks, t.id) })
}

// A backoff doubles the pause after each failure in a row.
type backoff struct {
	failures int
	until    time.Time
}

func (b *backoff) fail(base time.Duration) {
	const mostDoublings = 3
	b.until, b.failures = time.Now().Add(base<<min(b.failures, mostDoublings)), b.failures+1
}

func (b *backoff) waiting() bool { return time.Now().Before(b.until) }

// execute runs an operation, and tells of each change as it is made. Its error has those of the blocks that failed.
func (w *watch) execute(ctx context.Context, files *Files, o run.Options, op run.Operation) (run.Outcome, error) {
	o.Refused, o.Waiting = w.logins.refused(), func(error) {}
	o.Listen = func(e engine.Event) {
		if e.Kind != engine.StepEnded || e.Summary == "" || e.Err != nil || e.Change == change.Wait {
			return
		}
		w.log(ctx, slog.LevelInfo, "change made", slog.String("address", e.Address), slog.String("kind", string(e.Change)), slog.String("change", e.Summary))
		w.board.Update(func(s *monitor.State) {
			s.Note(monitor.Change{Time: time.Now(), Address: e.Address, Kind: string(e.Change), Summary: o.Hide(e.Summary)})
		})
	}
	outcome, err := run.Execute(ctx, files.Config, o, op.By("watch"))
	w.logins.note(outcome.Unreachable)
	if outcome.Result == nil {
		return outcome, err
	}
	const shown = 5
	failures := []error{err}
	for _, block := range outcome.Result.Outcomes {
		if block.Status == engine.Failed && len(failures) <= shown {
			failures = append(failures, fmt.Errorf("%s: %w", block.Address, outcome.Blame(block.Err)))
		}
	}
	return outcome, errors.Join(failures...)
}

// lockedOut reports whether another run has the locks. That run may be doing the same work, so this is no failure.
func lockedOut(err error) bool {
	return errors.As(err, new(*record.LockedError)) || change.CodeOf(err) == change.Locked
}

// tellWarnings logs those of a run that the last run under the topic did not have.
func (w *watch) tellWarnings(ctx context.Context, topic string, outcome run.Outcome) {
	if outcome.Result == nil || ctx.Err() != nil {
		return
	}
	var warnings []item
	for _, block := range outcome.Result.Outcomes {
		for _, note := range block.Notes {
			if note.Kind == change.Warning {
				warnings = append(warnings, item{note.Text, slog.LevelWarn, "warning", []slog.Attr{slog.String("address", block.Address), slog.String("text", note.Text)}})
			}
		}
	}
	w.tell(ctx, topic+" warnings", warnings...)
}
