package member

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
)

// A Failure is why a member's process ends by itself.
type Failure struct {
	// Reason is in etcd's own words.
	Reason string
}

var (
	damage = regexp.MustCompile(`(?i)crc mismatch|\bwal(pb)?: |(read|open|repair|recover)\w* (the )?wal|proto: |unexpected EOF|tocommit\(|out of range|` +
		`invalid database|checksum error|version mismatch|file size too small|freepages|invalid (freelist )?page|page expected|assertion failed|` +
		inDatabaseCode + `|fatal error: fault|SIGBUS|recover v3 backend|database snapshot|snap: |data inconsistency|need non-empty snapshot|removed all voters`)
	surroundings = regexp.MustCompile(`(?i)permission denied|no space left|read-only file system|too many open files|` +
		`file already locked|timeout|out of memory|cannot allocate`)
	removal = regexp.MustCompile(`permanently removed`)
)

// Damaged reports whether etcd gave up over what is in its data directory. A log that is older than what the member
// has acknowledged, as from an old image of its disk, counts too.
func (f Failure) Damaged() bool {
	return damage.MatchString(f.Reason) && !surroundings.MatchString(f.Reason)
}

// Removed reports whether the cluster turned the member away as one that it has removed.
func (f Failure) Removed() bool { return removal.MatchString(f.Reason) }

func (f Failure) String() string {
	switch {
	case f.Removed():
		return "its cluster has removed it (" + f.Reason + ")"
	case strings.Contains(f.Reason, "removed all voters"):
		return "its log leaves the cluster with no voter, because its peer URL was changed while it was a learner (" + f.Reason + ")"
	case f.Damaged():
		return "its data is damaged or out of date (" + f.Reason + ")"
	}
	return f.Reason
}

// exitedError is a member whose process ended before it served.
type exitedError struct{ Unit, Reason string }

func (e *exitedError) Error() string { return e.Unit + " exited: " + e.Reason }

// rolledBack is the failure of a new definition, after which the earlier one runs again.
type rolledBack struct{ cause error }

func (r rolledBack) Error() string {
	return fmt.Sprintf("%v\nThe member was rolled back, and no other was touched after it", r.cause)
}

func (r rolledBack) Unwrap() error { return r.cause }

// FailureIn returns the failure behind the error of a start, if the member is still down from it.
func FailureIn(err error) (Failure, bool) {
	exited, ok := errors.AsType[*exitedError](err)
	if _, runs := errors.AsType[rolledBack](err); !ok || runs {
		return Failure{}, false
	}
	return Failure{exited.Reason}, true
}

// Failure says why a member that does not run gave up, if it did. One that was stopped or killed did not.
func (m *Instance) Failure(ctx context.Context) (Failure, bool) {
	if m.State.Running || (!m.State.Crashed && !m.State.Starting) {
		return Failure{}, false
	}
	reason, sure := m.logOf(m.Current).exitReason(ctx, journalTime)
	if !sure {
		// The log may be that of the manager's next try, which has yet to fail.
		if now, err := m.Manager.Observe(ctx, m.Current); err == nil && (m.State.Starting || now.Instance != m.State.Instance) {
			reason, sure = m.logOf(m.Current).exitReason(ctx, crashTime)
		}
	}
	return Failure{reason}, sure
}

var election = regexp.MustCompile(`sent Msg(Pre)?Vote request|elected leader`)

// SeeksVotes reports whether the member has asked another for its vote, and has seen no leader since.
func (m *Instance) SeeksVotes(ctx context.Context) bool {
	log, _ := m.logOf(m.Current).read(ctx) // an empty log shows nothing
	events := election.FindAllString(log, -1)
	return len(events) > 0 && events[len(events)-1] != "elected leader"
}

const (
	// crashTime is how long a member that cannot start takes to show it.
	crashTime = 1500 * time.Millisecond
	// journalTime is how far a journal may be behind the process.
	journalTime = time.Second
)

// NoticeCrash updates the state of a member that was seen running and does not answer. A manager starts a crashing
// member again and again, so it may have been caught between two crashes.
func (m *Instance) NoticeCrash(ctx context.Context) {
	_ = change.Poll(ctx, crashTime, func() (bool, error) {
		now, err := m.Manager.Observe(ctx, m.Current)
		if err == nil && (now.Crashed || now.Starting) && !now.Running {
			m.State, m.running = now, nil
		}
		return err != nil || !now.Running, nil
	})
}
