package watch

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/run"
)

// logins keeps all tasks away from a host that has refused a login or a sudo password. A few tries in a row get the
// account locked, or this machine banned.
type logins struct {
	base time.Duration

	mu     sync.Mutex
	byHost map[string]*refusal
}

type refusal struct {
	backoff
	err error
}

// refused returns the hosts that are not to be tried now.
func (l *logins) refused() map[string]error {
	l.mu.Lock()
	defer l.mu.Unlock()
	hosts := map[string]error{}
	for host, r := range l.byHost {
		if r.waiting() {
			hosts[host] = r.err
		}
	}
	return hosts
}

func (l *logins) note(unreachable []run.Unreachable) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, h := range unreachable {
		if !h.Lasting {
			continue
		}
		if l.byHost[h.Host] == nil {
			l.byHost[h.Host] = &refusal{}
		}
		if r := l.byHost[h.Host]; !r.waiting() {
			r.err = h.Err
			r.fail(l.base)
		}
	}
}

// noteAll is note for a run that has used every host.
func (l *logins) noteAll(unreachable []run.Unreachable) {
	l.note(unreachable)
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.byHost, func(host string, r *refusal) bool {
		return !r.waiting() && !slices.ContainsFunc(unreachable, func(h run.Unreachable) bool { return h.Host == host })
	})
}
