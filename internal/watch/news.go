package watch

import (
	"context"
	"log/slog"
	"slices"
	"sync"
)

// news keeps the log short: what holds round after round is logged when it begins, and when it has ended.
type news struct {
	mu      sync.Mutex
	byTopic map[string][]item
}

// An item is a line of the log. Its key is the same for as long as it says nothing new.
type item struct {
	key     string
	level   slog.Level
	message string
	// attrs begins with what the item is about.
	attrs []slog.Attr
}

// tell takes all that holds now under a topic.
func (w *watch) tell(ctx context.Context, topic string, items ...item) {
	w.news.mu.Lock()
	defer w.news.mu.Unlock()
	before := w.news.byTopic[topic]
	if w.news.byTopic == nil {
		w.news.byTopic = map[string][]item{}
	}
	w.news.byTopic[topic] = items
	for _, i := range items {
		if !slices.ContainsFunc(before, func(told item) bool { return told.key == i.key }) {
			w.log(ctx, i.level, i.message, i.attrs...)
		}
	}
	for _, told := range before {
		// A failure that goes on with another error has not ended.
		if !slices.ContainsFunc(items, func(i item) bool { return i.message == told.message }) && told.level == slog.LevelError {
			w.log(ctx, slog.LevelInfo, "resolved", slog.String("was", told.message), told.attrs[0])
		}
	}
}
