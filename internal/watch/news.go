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
	// keys has, for each topic, the keys that lasting got in the last round.
	keys map[string][]string
}

// An item is a line of the log. Its key is the same for as long as it says nothing new.
type item struct {
	key     string
	level   slog.Level
	message string
	// attrs begins with what the item is about.
	attrs []slog.Attr
}

// tell takes all of a topic's current items. It logs the new items, and the errors that have ended.
func (w *watch) tell(ctx context.Context, topic string, items ...item) {
	w.news.mu.Lock()
	defer w.news.mu.Unlock()
	before := w.news.byTopic[topic]
	w.news.byTopic[topic] = items
	for at, i := range items {
		if told := slices.IndexFunc(before, func(told item) bool { return told.key == i.key }); told >= 0 {
			items[at] = before[told]
		} else {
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

// lasting leaves out the items that the last round did not have, unless this is the first. A round takes no lock, so it
// may see the middle of a roll, or what has been repaired by its end.
func (n *news) lasting(topic string, items []item) []item {
	n.mu.Lock()
	defer n.mu.Unlock()
	before, known := n.keys[topic]
	n.keys[topic] = nil
	for _, i := range items {
		n.keys[topic] = append(n.keys[topic], i.key)
	}
	return slices.DeleteFunc(items, func(i item) bool { return known && !slices.Contains(before, i.key) })
}
