package ssh

import (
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
	"github.com/etcdform/etcdform/internal/sh"
)

// smallFile is the most that travels inside a request to the shell.
const smallFile = 64 << 10

func (h *Host) WriteFile(ctx context.Context, path string, content io.Reader, access host.Access) error {
	head, err := io.ReadAll(io.LimitReader(content, smallFile+1))
	if err != nil {
		return fmt.Errorf("%s: write %s: %w", h.name, path, err)
	}
	mode, owner := accessWords(access)
	write := []string{"ef_write", path, host.TemporaryName(path), mode, owner}
	if len(head) <= smallFile {
		return h.alter(ctx, "write", path, append(write, "ef_print", printfFormat(head))...)
	}
	return h.upload(ctx, path, write, io.MultiReader(bytes.NewReader(head), content))
}

// printfFormat returns a format that prints exactly content.
func printfFormat(content []byte) string {
	var format strings.Builder
	for _, b := range content {
		if b < ' ' || b > '~' || b == '%' || b == '\\' {
			fmt.Fprintf(&format, `\%03o`, b)
		} else {
			format.WriteByte(b)
		}
	}
	return format.String()
}

// upload streams content through a session of its own, where it holds up nothing else.
func (h *Host) upload(ctx context.Context, path string, write []string, content io.Reader) error {
	// A slow link is no failure: the keepalives watch over the transfer itself.
	ctx, cancel := context.WithTimeout(ctx, 12*host.CommandTimeout)
	defer cancel()
	release, err := acquireBoth(ctx, h.uploads, h.limits.uploads)
	if err != nil {
		return fmt.Errorf("%s: write %s: %w", h.name, path, err)
	}
	defer release()
	defer h.logCall(ctx, time.Now(), []string{"upload", path})
	trailer := rand.Text()
	s, err := h.start(ctx, functions+sh.Quote(append(write, "ef_receive", trailer)...)+"; exit")
	if err != nil {
		return err
	}
	defer s.Close()
	defer context.AfterFunc(ctx, func() { _ = s.Close() })()

	source := &watchedReader{Reader: io.MultiReader(content, strings.NewReader(trailer))}
	// Why the machine stopped reading shows in its exit.
	_ = s.pour(source, h.near.Load())
	_ = s.stdin.Close()
	select {
	case <-s.exited:
	case <-ctx.Done():
	}
	switch exit, exited := errors.AsType[*ssh.ExitError](s.exit); {
	case source.err != nil:
		err = source.err
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case s.exit == nil:
		return nil
	case exited:
		return h.pathError("write", path, reply{status: exit.ExitStatus(), err: []byte(s.complaint())})
	default:
		return fmt.Errorf("upload %s: %w", path, s.conn.blame(h.failure(s.exit)))
	}
	return fmt.Errorf("%s: write %s: %w", h.name, path, err)
}

// burst is what fits the pipe from sshd to a session.
const burst = 64 << 10

// pour copies to the session. Left to itself, sshd accepts megabytes more than it
// can pass on, and copies its whole buffer for every packet that it grows by, which
// on a fast link costs the machine more than the upload itself. So a near machine
// gets to take in each burst before the next.
func (s *session) pour(source io.Reader, near bool) error {
	buffer := make([]byte, burst)
	for {
		if n, err := io.CopyBuffer(s, io.LimitReader(source, burst), buffer); n < burst {
			return err
		}
		if near {
			if _, err := s.raw.SendRequest(keepalive, true, nil); err != nil {
				return err
			}
		}
	}
}

// watchedReader tells a failure to read from a failure to write.
type watchedReader struct {
	io.Reader
	err error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && err != io.EOF {
		w.err = err
	}
	return n, err
}
