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
	// gatherTime is how long a look at a path waits for others to go with it.
	gatherTime = 500 * time.Microsecond
	// maxGathered keeps a command line far below the system's limit.
	maxGathered = 64
)

// A gatherer joins looks that are made at about the same moment, so that one process
// on the machine serves them all. A look joins only what has not been sent, so its
// answer is never older than the question.
type gatherer struct {
	mu   sync.Mutex
	open *gathering
}

type gathering struct {
	paths []string
	// replies and err are set once done is closed. Without either, the paths must
	// be asked about one by one.
	done    chan struct{}
	replies []reply
	err     error
}

// gathered gives the reply that the shell's function for op would.
func (h *Host) gathered(ctx context.Context, op, path string) (reply, error) {
	g, split := &h.stats, splitStats
	if op == "read" {
		g, split = &h.reads, splitReads
	}
	if op != "list" && ctx.Err() == nil && !strings.ContainsAny(path, "\n\x00") {
		joined, at, first := g.join(path)
		if first {
			time.AfterFunc(gatherTime, func() {
				defer close(joined.done)
				defer h.awaitTurn()()
				g.seal(joined)
				r, err := h.query(h.life, append([]string{"ef_" + op + "s"}, joined.paths...)...)
				if joined.err = err; err == nil && r.status == 0 {
					joined.replies = split(joined.paths, r.out)
				}
			})
		}
		select {
		case <-joined.done:
		case <-ctx.Done():
			return reply{}, context.Cause(ctx)
		}
		if joined.err != nil {
			return reply{}, joined.err
		} else if joined.replies != nil {
			r := joined.replies[at]
			r.out = bytes.Clone(r.out)
			return r, nil
		}
	}
	return h.query(ctx, "ef_"+op, path)
}

// awaitTurn holds a query back while another is at work on a near machine. The shell
// would not get to it sooner, and meanwhile more looks can join.
func (h *Host) awaitTurn() (done func()) {
	if !h.near.Load() {
		return func() {}
	}
	h.turn.Lock()
	return h.turn.Unlock
}

// join returns the gathering that path is in, and its place there. The first to join
// one must see that it is sent.
func (g *gatherer) join(path string) (joined *gathering, at int, first bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if first = g.open == nil || len(g.open.paths) == maxGathered; first {
		g.open = &gathering{done: make(chan struct{})}
	}
	if !slices.Contains(g.open.paths, path) {
		g.open.paths = append(g.open.paths, path)
	}
	return g.open, slices.Index(g.open.paths, path), first
}

// seal lets no more looks join.
func (g *gatherer) seal(joined *gathering) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open == joined {
		g.open = nil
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
		if out = rest; !found {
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
