package watch

import (
	"context"
	"log/slog"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/monitor"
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
