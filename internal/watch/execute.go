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

// execute runs an operation, and logs each change as it is made. Its error includes the errors of the blocks that failed.
func (w *watch) execute(ctx context.Context, files *Files, o run.Options, op run.Operation) (run.Outcome, error) {
	o.Refused, o.Waiting = w.logins.refused(), func(error) {}
	warned := map[string]bool{}
	o.Listen = func(e engine.Event) {
		if text := e.Progress.Warning; text != "" && !warned[text] && !op.IsPreview() {
			warned[text] = true
			w.log(ctx, slog.LevelWarn, "warning", slog.String("text", text))
		}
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

// tellWarnings logs the warnings of a run that the last run under the topic did not have.
func (w *watch) tellWarnings(ctx context.Context, topic string, outcome run.Outcome) {
	if outcome.Result == nil || ctx.Err() != nil {
		return
	}
	var warnings []item
	for _, block := range outcome.Result.Outcomes {
		for _, note := range block.Notes {
			if note.Kind == change.Warning {
				attrs := []slog.Attr{slog.String("address", block.Address), slog.String("text", note.Text)}
				warnings = append(warnings, item{note.Text, slog.LevelWarn, "warning", attrs})
			}
		}
	}
	w.tell(ctx, topic+" warnings", warnings...)
}
