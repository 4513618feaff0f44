package ssh

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/host"
)

const (
	heartbeat      = 5 * time.Second
	releaseTimeout = 2 * time.Second
)

// lockScript holds the lock for as long as lines arrive. It waits for one longer
// than a connection may be silent, so the holder learns of a loss before another
// can take the lock. The pause lets a holder that has just won sign the file.
const lockScript = `umask 077
for tool in flock timeout; do command -v $tool >/dev/null || { echo "$tool is not installed"; exit; }; done
true 2>/dev/null >>"$file" || { echo "cannot write $file: log in as root, or use sudo"; exit; }
exec 9>>"$file"
flock -n 9 || { sleep 0.1; echo "held $(head -c 4096 "$file" | base64 -w 0)"; exit; }
printf %s "$holder" >"$file"
echo
while timeout 28 sh -c 'read -r line' 9>&-; do :; done
: >"$file"
exec 9>&-
echo
exit`

// Lock implements host.Host.
func (h *Host) Lock(ctx context.Context, holder string) (*host.Lock, error) {
	s, verdict, err := h.bridge(ctx, "file="+quote(host.Layout{}.LockFile())+" holder="+quote(holder)+"\n"+lockScript)
	if err != nil {
		return nil, err
	}
	if encoded, held := strings.CutPrefix(verdict, "held"); held {
		text, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
		return nil, &host.LockedError{Host: h.name, Holder: string(text)}
	} else if verdict != "" {
		return nil, h.failure(fmt.Errorf("cannot take the lock: %s", verdict))
	}
	released, lost := make(chan struct{}), make(chan struct{})
	go func() {
		if !hold(s, released) {
			close(lost)
		}
	}()
	return host.NewLock(func() {
		close(released)
		// Waiting for the word lets the next run take the lock at once.
		freed := make(chan struct{})
		go func() {
			_, _ = s.stdout.ReadString('\n')
			close(freed)
		}()
		select {
		case <-freed:
		case <-time.After(releaseTimeout):
		}
	}, lost), nil
}

// hold reports whether the lock lasted until it was released.
func hold(s *session, released <-chan struct{}) bool {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_, _ = io.WriteString(s, "\n")
		case <-released:
			_ = s.stdin.Close()
			return true
		case <-s.exited:
			return false
		}
	}
}
