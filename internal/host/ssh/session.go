package ssh

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/etcdform/etcdform/internal/host"
)

// session is a script that runs on the machine, with the host's privilege.
type session struct {
	conn   *connection
	raw    *ssh.Session
	stdin  io.WriteCloser
	stdout *bufio.Reader
	stderr io.Reader
	// exit is set once exited is closed.
	exited chan struct{}
	exit   error
}

func (s *session) Read(p []byte) (int, error)  { return s.stdout.Read(p) }
func (s *session) Write(p []byte) (int, error) { return s.stdin.Write(p) }
func (s *session) Close() error                { return s.raw.Close() }

// complaint waits for the end of the session, and returns its standard error.
func (s *session) complaint() string {
	text, _ := io.ReadAll(io.LimitReader(s.stderr, 1<<16))
	return strings.TrimSpace(string(text))
}

// start runs a script in a session of its own, which outlives ctx.
func (h *Host) start(ctx context.Context, script string) (*session, error) {
	c, err := h.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := acquire(ctx, c.sessions); err != nil {
		return nil, fmt.Errorf("%s: %w", h.name, err)
	}
	return h.startOn(ctx, script, c, func() { c.sessions.Release(1) })
}

// startOn bounds the time that the start of the script takes. ended is as for open.
func (h *Host) startOn(ctx context.Context, script string, c *connection, ended func()) (*session, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, loginTimeout,
		h.failure(lasting{fmt.Errorf("no shell started within %s: check the login scripts of %s, and sudo",
			loginTimeout, h.target().user)}))
	defer cancel()
	type result struct {
		session *session
		err     error
	}
	results := make(chan result)
	go func() {
		s, err := h.open(ctx, c, ended)
		if err == nil {
			stop := context.AfterFunc(ctx, func() { _ = s.Close() })
			err = h.begin(s, script)
			if !stop() {
				return
			}
		}
		select {
		case results <- result{s, err}:
		case <-ctx.Done():
			if s != nil {
				_ = s.Close()
			}
		}
	}()
	select {
	case r := <-results:
		return r.session, r.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// open starts sh with a command line that every login shell reads alike, and
// that is all that sudo logs. It calls ended once sshd no longer counts the session.
func (h *Host) open(ctx context.Context, c *connection, ended func()) (*session, error) {
	raw, err := c.client.NewSession()
	// sshd frees a session a moment after it reports the end.
	for tries := 0; errors.As(err, new(*ssh.OpenChannelError)) && tries < 20 && ctx.Err() == nil; tries++ {
		time.Sleep(100 * time.Millisecond)
		raw, err = c.client.NewSession()
	}
	if err != nil {
		ended()
		return nil, c.blame(h.failure(fmt.Errorf("sshd refused a session (%w): its MaxSessions must be at least %d", err, maxSessions)))
	}
	s := &session{conn: c, raw: raw, exited: make(chan struct{})}
	// These fail only on a session that has started.
	s.stdin, _ = raw.StdinPipe()
	s.stderr, _ = raw.StderrPipe()
	stdout, _ := raw.StdoutPipe()
	s.stdout = bufio.NewReaderSize(stdout, 32<<10)
	command := "exec /bin/sh"
	if h.sudo {
		command = "exec sudo -n /bin/sh"
	}
	if err := raw.Start(command); err != nil {
		_ = raw.Close()
		ended()
		return nil, c.blame(h.failure(fmt.Errorf("sshd refused to run a command: %w", err)))
	}
	go func() {
		s.exit = raw.Wait()
		ended()
		close(s.exited)
	}()
	return s, nil
}

// begin sends the script as one compound command, so that sh has read all of it
// when the mark appears: what follows on standard input is the script's own, and
// what came before on standard output was the login shell's noise.
func (h *Host) begin(s *session, script string) error {
	mark := rand.Text()
	// A failed write shows as a missing mark, with a better explanation.
	_, _ = fmt.Fprintf(s.stdin, "{ export PATH=%s:\"$PATH\" LC_ALL=C; umask 022; cd /; echo %s\n%s\n}\n", host.SystemPath, mark, script)
	noise, _, err := readUntil(s.stdout, mark)
	if err == nil {
		return nil
	}
	said := strings.TrimSpace(string(noise) + "\n" + s.complaint())
	_ = s.Close()
	user := h.target().user
	switch {
	case !h.sudo || !strings.Contains(said, "sudo"):
		err = fmt.Errorf("cannot start sh as %s (%s): the user needs a working login shell", user, said)
	case strings.Contains(said, "not found"), strings.Contains(said, "No such file"):
		err = errors.New(`sudo is not installed: install it, or set user = "root"`)
	case strings.Contains(said, "must have a tty"):
		err = fmt.Errorf("%s cannot use sudo without a terminal (%s): "+
			"add `Defaults:%s !requiretty` to the end of sudoers, or set user = \"root\"", user, said, user)
	default:
		err = fmt.Errorf("%s cannot use sudo without a password (%s): "+
			"add `%s ALL=(ALL) NOPASSWD: ALL` to the end of sudoers, or set user = \"root\"", user, said, user)
	}
	return s.conn.blame(h.failure(lasting{err}))
}

// readUntil returns what comes before mark, and the rest of that line.
func readUntil(r *bufio.Reader, mark string) (before []byte, rest string, err error) {
	for {
		line, err := r.ReadBytes('\n')
		if err != nil {
			return append(before, line...), "", err
		}
		head, tail, found := bytes.Cut(line, []byte(mark))
		if before = append(before, head...); found {
			return before, strings.TrimSpace(string(tail)), nil
		}
	}
}
