package ssh

import (
	"bytes"
	"context"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// batchDelay is how long a stat or a read waits for others to join its batch.
	batchDelay = 500 * time.Microsecond
	// maxBatch keeps a command line far below the system's limit.
	maxBatch = 64
)

// A batcher lets one process on the machine serve the stats, or the reads, of one moment. A run that changes nothing takes
// 1.2 times as long without batches of stats, and 1.08 times without those of reads. A path joins only a batch that has
// not been sent, so an answer is never older than its question.
type batcher struct {
	mu   sync.Mutex
	open map[string]*batch // by operation
	// sending holds a batch back while a near machine works on another, so that more paths can join.
	sending sync.Mutex
}

type batch struct {
	paths []string
	// replies and err are set once done is closed. If both are nil, each path needs its own query.
	done    chan struct{}
	replies []reply
	err     error
}

// splitters has, for each operation that can be batched, the function that divides its output among the paths.
var splitters = map[string]func(paths []string, out []byte) []reply{"stat": splitStats, "read": splitReads}

// queryPath gives the reply of the shell's function for op, from a batch if possible.
func (h *Host) queryPath(ctx context.Context, op, path string) (reply, error) {
	if splitters[op] == nil || ctx.Err() != nil || strings.ContainsAny(path, "\n\x00") {
		return h.query(ctx, "ef_"+op, path)
	}
	b, index := h.joinBatch(op, path)
	select {
	case <-b.done:
	case <-ctx.Done():
		return reply{}, context.Cause(ctx)
	}
	switch {
	case b.err != nil:
		return reply{}, b.err
	case b.replies == nil:
		return h.query(ctx, "ef_"+op, path)
	}
	return reply{status: b.replies[index].status, out: bytes.Clone(b.replies[index].out)}, nil
}

func (h *Host) joinBatch(op, path string) (b *batch, index int) {
	h.batcher.mu.Lock()
	defer h.batcher.mu.Unlock()
	if b = h.batcher.open[op]; b == nil || len(b.paths) == maxBatch {
		b = &batch{done: make(chan struct{})}
		h.batcher.open[op] = b
		time.AfterFunc(batchDelay, func() { h.sendBatch(op, b) })
	}
	if !slices.Contains(b.paths, path) {
		b.paths = append(b.paths, path)
	}
	return b, slices.Index(b.paths, path)
}

func (h *Host) sendBatch(op string, b *batch) {
	defer close(b.done)
	if h.near.Load() {
		h.batcher.sending.Lock()
		defer h.batcher.sending.Unlock()
	}
	h.batcher.mu.Lock()
	if h.batcher.open[op] == b {
		delete(h.batcher.open, op)
	}
	h.batcher.mu.Unlock()
	r, err := h.query(h.life, append([]string{"ef_" + op + "s"}, b.paths...)...)
	b.err = err
	if err == nil && r.status == 0 {
		b.replies = splitters[op](b.paths, r.out)
	}
}

// splitStats reads the output of ef_stats. It returns nil unless every line is
// accounted for, as when a link's target has a newline.
func splitStats(paths []string, out []byte) []reply {
	lines := slices.Collect(bytes.Lines(out))
	if len(lines) < len(paths) {
		return nil
	}
	replies, targets := make([]reply, len(paths)), lines[len(paths):]
	for i, line := range lines[:len(paths)] {
		info, ok := parseStat(string(line))
		switch {
		case !ok && errnoOf(strings.TrimSpace(string(line))) != 0:
			replies[i] = reply{status: 1, out: line}
		case ok && info.Mode&fs.ModeSymlink == 0:
			replies[i].out = line
		case ok && len(targets) > 0:
			replies[i].out, targets = slices.Concat(line, targets[0]), targets[1:]
		default:
			return nil
		}
	}
	if len(targets) > 0 {
		return nil
	}
	return replies
}

// splitReads reads the output of ef_reads. It returns nil unless each heading
// appears exactly once, so that no file can pass part of itself off as another.
func splitReads(paths []string, out []byte) []reply {
	replies := make([]reply, len(paths))
	var regular []int
	for i := range paths {
		line, rest, found := bytes.Cut(out, []byte("\n"))
		out = rest
		if !found {
			return nil
		} else if len(line) > 0 {
			replies[i] = reply{status: 1, out: line}
		} else {
			regular = append(regular, i)
		}
	}
	// Every heading but the first follows a newline.
	all := append([]byte("\n"), out...)
	rest := all
	for _, i := range slices.Backward(regular) {
		heading := []byte("\n==> " + paths[i] + " <==\n")
		at := bytes.Index(rest, heading)
		if at < 0 || at != bytes.LastIndex(all, heading) {
			return nil
		}
		replies[i].out, rest = rest[at+len(heading):], rest[:at]
	}
	if len(regular) > 0 && len(rest) > 0 || len(regular) == 0 && len(out) > 0 {
		return nil
	}
	return replies
}
