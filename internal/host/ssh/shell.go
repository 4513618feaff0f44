package ssh

import (
	"bufio"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/host"
)

//go:embed shell.sh
var functions string

// shell is a long-lived sh that takes requests without waiting for answers.
// Queries are quick, run in turn, and answer in order on standard output. Jobs
// run in the background, and answer in numbered lines on standard error.
type shell struct {
	*lifetime
	session *session
	// mark sets answers apart from content and noise.
	mark     string
	requests chan *request

	mu      sync.Mutex
	queries []*request
	jobs    map[string]*request
}

type request struct {
	command string
	// runner is the function that runs the command in the background, under id. Both
	// are empty for a query.
	runner, id string
	// pid is set once started is closed, and reply once done is.
	started, done chan struct{}
	pid           string
	reply
}

// reply is the outcome of a command. A query's two outputs are both in out.
type reply struct {
	status   int
	out, err []byte
}

func (h *Host) openShell(ctx context.Context) (*shell, error) {
	c, err := h.connect(ctx)
	if err != nil {
		return nil, err
	}
	return h.shell.get(ctx, func(life *lifetime) (*shell, error) { return h.newShell(c, life) })
}

func (h *Host) newShell(c *connection, life *lifetime) (*shell, error) {
	s := &shell{lifetime: life, mark: rand.Text(), requests: make(chan *request), jobs: map[string]*request{}}
	script := fmt.Sprintf("%s\nef_mark=%s\nexec 3>&2 2>/dev/null\necho >&3\n%s\necho $ef_mark", functions, s.mark, factsScript)
	c.spared.Do(func() { h.openSpares(c) })
	var err error
	if s.session, err = h.startOn(h.life, script, func(ctx context.Context) (*session, error) { return h.open(ctx, c, func() {}) }); err != nil {
		return nil, err
	}
	broken := func() {
		life.finish(c.blame(h.failure(errors.New("the shell on the machine ended: run again to go on"))))
	}
	go func() {
		select {
		case <-c.done:
			life.finish(c.err)
		case <-life.done:
			_ = s.session.Close()
		}
	}()
	greeting, _, err := readUntil(s.session.stdout, s.mark)
	if err != nil {
		broken()
		return nil, life.err
	}
	facts, err := parseFacts(string(greeting))
	if err != nil {
		return nil, h.failure(lasting{err})
	}
	h.facts.CompareAndSwap(nil, &facts)
	for _, loop := range []func(){s.send, s.readQueries, s.readJobs} {
		go func() {
			loop()
			broken()
		}()
	}
	return s, nil
}

// send wraps each request in braces, so that half of one is a syntax error and
// never a shorter command.
func (s *shell) send() {
	for {
		var r *request
		select {
		case r = <-s.requests:
		case <-s.done:
			return
		}
		var text string
		s.mu.Lock()
		if r.id == "" {
			s.queries = append(s.queries, r)
			text = "{ " + r.command + " </dev/null 2>&1; echo \"$ef_mark $?\"; }\n"
		} else {
			s.jobs[r.id] = r
			text = "{ " + r.runner + " " + r.id + " " + r.command + " </dev/null >/dev/null & }\n"
		}
		s.mu.Unlock()
		if _, err := io.WriteString(s.session, text); err != nil {
			return
		}
	}
}

func (s *shell) readQueries() {
	for {
		out, status, err := readUntil(s.session.stdout, s.mark)
		s.mu.Lock()
		if err != nil || len(s.queries) == 0 {
			s.mu.Unlock()
			return
		}
		r := s.queries[0]
		s.queries = s.queries[1:]
		s.mu.Unlock()
		r.out = out
		if r.status, err = strconv.Atoi(status); err != nil {
			return
		}
		close(r.done)
	}
}

func (s *shell) readJobs() {
	lines := bufio.NewReader(s.session.stderr)
	for {
		_, line, err := readUntil(lines, s.mark)
		if err != nil {
			return
		}
		id, line, _ := strings.Cut(line, " ")
		kind, value, _ := strings.Cut(line, " ")
		s.mu.Lock()
		r := s.jobs[id]
		if kind == "end" {
			delete(s.jobs, id)
		}
		s.mu.Unlock()
		if r == nil || r.receive(kind, value) != nil {
			return
		}
	}
}

func (r *request) receive(kind, value string) (err error) {
	switch kind {
	case "pid":
		r.pid = value
		close(r.started)
	case "status":
		r.status, err = strconv.Atoi(value)
	case "out":
		r.out, err = base64.StdEncoding.AppendDecode(r.out, []byte(value))
	case "err":
		r.err, err = base64.StdEncoding.AppendDecode(r.err, []byte(value))
	case "end":
		close(r.done)
	}
	return err
}

// query is for a command that ends at once.
func (h *Host) query(ctx context.Context, argv ...string) (reply, error) {
	return h.ask(ctx, "", argv)
}

// job is for a command that may take time.
func (h *Host) job(ctx context.Context, argv ...string) (reply, error) {
	return h.ask(ctx, "ef_job", argv)
}

// task is a job without output, which takes a third of the processes.
func (h *Host) task(ctx context.Context, argv ...string) (reply, error) {
	return h.ask(ctx, "ef_task", argv)
}

func (h *Host) ask(ctx context.Context, runner string, argv []string) (reply, error) {
	if slices.ContainsFunc(argv, func(arg string) bool { return strings.Contains(arg, "\x00") }) {
		return reply{}, h.failure(errors.New("a path or an argument contains a NUL byte"))
	}
	ctx, cancel := context.WithTimeout(ctx, host.CommandTimeout)
	defer cancel()
	s, err := h.openShell(ctx)
	if err != nil {
		return reply{}, err
	}
	shown := argv
	if runner != "" {
		// The later words may be a file's content, or a process's environment.
		shown = argv[:2]
	}
	defer h.logCall(ctx, time.Now(), shown)
	r := newRequest(runner, argv...)
	// The status stands if a job could not even fork.
	r.status = -1
	for queue := s.requests; ; queue = nil {
		select {
		case queue <- r:
		case <-r.done:
			return r.reply, nil
		case <-s.done:
			return reply{}, s.err
		case <-ctx.Done():
			// Work on files is left to finish, so that it clears up after itself.
			if queue == nil && argv[0] == "ef_exec" {
				go s.kill(r)
			}
			return reply{}, context.Cause(ctx)
		}
	}
}

func (h *Host) logCall(ctx context.Context, began time.Time, words []string) {
	if h.log.Enabled(ctx, slog.LevelDebug) {
		h.log.Debug("called over SSH", "host", h.name, "call", strings.TrimPrefix(strings.Join(words, " "), "ef_"), "took", time.Since(began))
	}
}

func newRequest(runner string, argv ...string) *request {
	r := &request{runner: runner, command: quote(argv...), started: make(chan struct{}), done: make(chan struct{})}
	if runner != "" {
		r.id = rand.Text()
	}
	return r
}

func (s *shell) kill(r *request) {
	select {
	case <-r.started:
	case <-r.done:
		return
	case <-s.done:
		return
	}
	select {
	case s.requests <- newRequest("", "kill", "-9", r.pid):
	case <-r.done:
	case <-s.done:
	}
}
