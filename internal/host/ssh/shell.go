package ssh

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/etcdform/etcdform/internal/host"
)

//go:embed shell.sh
var functions string

//go:embed lock.sh
var lockFunctions string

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

func (h *Host) openShell(ctx context.Context) (*shell, error) {
	if _, err := h.connect(ctx); err != nil {
		return nil, err
	}
	return h.shell.get(ctx, h.newShell)
}

func (h *Host) newShell(life *lifetime) (*shell, error) {
	s := &shell{lifetime: life, mark: rand.Text(), requests: make(chan *request), jobs: map[string]*request{}}
	script := fmt.Sprintf("%s\n%s\nef_mark=%s ef_watchdog=\nexec 3>&2 2>/dev/null\necho >&3\n%s\necho $ef_mark",
		functions, lockFunctions, s.mark, factsScript)
	var err error
	if s.session, err = h.start(h.life, script); err != nil {
		return nil, err
	}
	c := s.session.conn
	broken := func() {
		ended := errors.New("the session on the machine ended, as it does when a run falls silent: run again to go on")
		life.finish(c.blame(h.failure(ended)))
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
			redirections := " </dev/null 2>&1 9>&-"
			if r.onLock {
				redirections = " </dev/null 2>&1"
			}
			text = "{ " + r.command + redirections + "; echo \"$ef_mark $?\"; }\n"
		} else {
			s.jobs[r.id] = r
			text = "{ ef_find_sync; { exec 9>&-; " + r.runner + " " + r.id + " " + r.command + "; } </dev/null >/dev/null & }\n"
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

const factsScript = `printf system=; uname -sm; printf '\nid='; id; printf '\nprintf='; command -v printf; echo
[ -d /run/systemd/system ] && echo systemd=yes
[ -e ` + dockerSocket + ` ] && echo docker=yes
for ef_tool in base64 cat mv sha256sum stat sync; do command -v $ef_tool >/dev/null || echo "missing=$ef_tool"; done`

func (h *Host) Facts(ctx context.Context) (host.Facts, error) {
	if h.facts.Load() == nil {
		if _, err := h.openShell(ctx); err != nil {
			return host.Facts{}, err
		}
	}
	return *h.facts.Load(), nil
}

// goArch has the machines that uname and Go spell differently.
var goArch = map[string]string{
	"x86_64": "amd64", "aarch64": "arm64", "loongarch64": "loong64",
	"i386": "386", "i586": "386", "i686": "386",
	"armv6l": "arm", "armv7l": "arm", "armv8l": "arm",
}

func parseFacts(greeting string) (host.Facts, error) {
	said := map[string]string{}
	for line := range strings.Lines(greeting) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		said[name] = value
	}
	system, machine, _ := strings.Cut(said["system"], " ")
	f := host.Facts{OS: strings.ToLower(system), Arch: cmp.Or(goArch[machine], machine)}
	f.Systemd, f.Docker = said["systemd"] != "", said["docker"] != ""
	// id prints uid=0(root) gid=..., with no name for a user that has none.
	identity, _, _ := strings.Cut(strings.TrimPrefix(said["id"], "uid="), " gid=")
	uid, name, _ := strings.Cut(strings.TrimSuffix(identity, ")"), "(")
	f.User = cmp.Or(name, uid)
	var err error
	switch f.UID, err = strconv.Atoi(uid); {
	case f.OS != "linux":
		return f, fmt.Errorf("the machine runs %q, and only Linux can be managed over SSH", system)
	case err != nil || said["missing"] != "":
		return f, fmt.Errorf("%s is missing: install coreutils", cmp.Or(said["missing"], "id"))
	case said["printf"] != "printf":
		return f, errors.New("/bin/sh has no printf of its own, so secrets would show in the process list: make it dash, bash or busybox")
	}
	return f, nil
}
