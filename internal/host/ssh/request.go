package ssh

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/sh"
)

// instant programs change nothing and end at once, so they need no job.
var instant = []string{"date", "df", "id", "realpath"}

func (h *Host) Run(ctx context.Context, argv ...string) ([]byte, error) {
	if argv[0] != "id" {
		return h.run(ctx, argv)
	}
	// A run asks for the same user many times, and changes no user that exists.
	question := sh.Quote(argv...)
	if out, known := h.users.Load(question); known {
		return []byte(out.(string)), nil
	}
	out, err := h.run(ctx, argv)
	if err == nil {
		h.users.Store(question, string(out))
	}
	return out, err
}

func (h *Host) run(ctx context.Context, argv []string) ([]byte, error) {
	run, function := h.job, "ef_exec"
	if slices.Contains(instant, argv[0]) {
		run, function = h.query, "ef_instant"
	}
	r, err := run(ctx, append([]string{function}, argv...)...)
	if function == "ef_instant" && r.status != 0 {
		r.out, r.err = nil, r.out
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", argv[0], err)
	case r.status != 0:
		return r.out, &host.ExitError{Program: argv[0], Code: r.status, Stderr: string(r.err)}
	}
	return r.out, nil
}

var assignment = regexp.MustCompile(`^[A-Za-z_]\w*=`)

func (h *Host) Spawn(ctx context.Context, d host.Daemon) error {
	facts, err := h.Facts(ctx)
	if err != nil {
		return err
	}
	script := "{ unset PWD OLDPWD SHLVL\n"
	for _, variable := range d.Env {
		if !assignment.MatchString(variable) {
			name, _, _ := strings.Cut(variable, "=")
			return h.failure(fmt.Errorf("sh cannot set a variable named %q", name))
		}
		script += "export " + sh.Quote(variable) + "\n"
	}
	script += `exec "$1" ` + sh.Quote(d.Argv[1:]...) + " </dev/null; }\n"
	launcher := []string{"setsid"}
	if d.As != nil && d.As.UID != facts.UID {
		launcher = []string{"ef_become", strconv.Itoa(d.As.UID), strconv.Itoa(d.As.GID)}
	}
	argv := append([]string{"ef_spawn", d.Log, d.Dir, d.Argv[0], script}, launcher...)
	return h.alter(ctx, "start", d.Argv[0], argv...)
}

type request struct {
	command string
	// runner is the function that runs the command in the background, under id. Both
	// are empty for a query.
	runner, id string
	// onLock lets a query at the lock's descriptor. killable marks a job that is ended
	// when its caller gives up: work on files is left to finish and clear up after itself.
	onLock, killable bool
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
	r.killable = argv[0] == "ef_exec"
	return s.call(ctx, r)
}

func (s *shell) call(ctx context.Context, r *request) (reply, error) {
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
			if queue == nil && r.killable {
				go s.kill(r)
			}
			return reply{}, context.Cause(ctx)
		}
	}
}

func (h *Host) logCall(ctx context.Context, began time.Time, words []string) {
	if h.log.Enabled(ctx, slog.LevelDebug) {
		call := strings.TrimPrefix(strings.Join(words, " "), "ef_")
		h.log.Debug("called over SSH", "host", h.name, "call", call, "took", time.Since(began))
	}
}

func newRequest(runner string, argv ...string) *request {
	r := &request{runner: runner, command: sh.Quote(argv...), started: make(chan struct{}), done: make(chan struct{})}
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
