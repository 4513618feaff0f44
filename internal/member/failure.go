package member

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/providers"
)

// A Failure is why a member's process ends by itself.
type Failure struct {
	// Reason is in etcd's own words.
	Reason string
}

var (
	damage = regexp.MustCompile(`(?i)crc mismatch|\bwal(pb)?: |(read|open|repair|recover)\w* (the )?wal|proto: |unexpected EOF|tocommit\(|out of range|` +
		`invalid database|checksum error|version mismatch|file size too small|freepages|invalid (freelist )?page|page expected|` +
		`assertion failed|` + inDatabaseCode + `|fatal error: fault|SIGBUS|recover v3 backend|database snapshot|snap: |` +
		`data inconsistency|need non-empty snapshot|removed all voters`)
	surroundings = regexp.MustCompile(`(?i)permission denied|no space left|read-only file system|too many open files|` +
		`file already locked|timeout|out of memory|cannot allocate`)
)

// Damaged reports whether etcd gave up over what is in its data directory. A log that is older than what the member
// has acknowledged, as from an old image of its disk, counts too.
func (f Failure) Damaged() bool {
	return damage.MatchString(f.Reason) && !surroundings.MatchString(f.Reason)
}

// Removed reports whether the cluster turned the member away as one that it has removed.
func (f Failure) Removed() bool { return strings.Contains(f.Reason, "permanently removed") }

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
type rolledBack struct {
	cause error
	// to is empty, or the words for another tool's owner.
	to string
}

func (r rolledBack) Error() string {
	return fmt.Sprintf("%v\nThe member was rolled back%s, and no other was touched after it", r.cause, r.to)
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
	reason, sure := m.exitReason(ctx, m.Current, journalTime)
	if !sure {
		// The log may be that of the manager's next try, which has yet to fail.
		if now, err := m.Manager.Observe(ctx, m.Current); err == nil && (m.State.Starting || now.Instance != m.State.Instance) {
			reason, sure = m.exitReason(ctx, m.Current, crashTime)
		}
	}
	return Failure{reason}, sure
}

var election = regexp.MustCompile(`sent Msg(Pre)?Vote request|elected leader`)

// SeeksVotes reports whether the member has asked another for its vote, and has seen no leader since.
func (m *Instance) SeeksVotes(ctx context.Context) bool {
	log, _ := m.readLog(ctx, m.Current) // an empty log shows nothing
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

// startLine opens the log of each start, from 3.5 on.
const startLine = `"msg":"Running: "`

const inDatabaseCode = "while it read its database"

var (
	// What etcd prints, outside its structured log, just before it gives up.
	plainFatal = regexp.MustCompile(`^(panic: |fatal error: |flag provided but not defined|invalid (boolean )?value |` +
		`flag needs an argument|exec |etcdform: )|\d [CE] \| etcdmain: |\d C \| |\t(fatal|panic|FATAL|PANIC)\t|` +
		`Failed (at step|to (locate|execute|set up))|exec format error|[Pp]ermission denied$|: not found$`)
	// Up to 3.6, bad flags end etcd with a warning.
	fatalWarnings = []string{"failed to verify flags", "failed to start etcd", "the member has been permanently removed from the cluster", "server error"}
)

type logLine struct {
	Level   string `json:"level"`
	Message string `json:"msg"`
	Error   string `json:"error"`
}

func parseLogLine(line string) (l logLine, ok bool) {
	start := strings.Index(line, `{"level":`)
	return l, start >= 0 && json.Unmarshal([]byte(line[start:]), &l) == nil
}

func (l logLine) String() string {
	switch {
	case l.Error == "":
		return l.Message
	case l.Message == "discovery failed":
		// etcd files most errors at start under this, with or without discovery.
		return l.Error
	}
	return l.Message + ": " + l.Error
}

// readLog returns what the member has said since its latest start, also if that went to a file alone.
// The manager's part comes last, where it counts most: a start that fails before it opens
// the file leaves only older lines there.
func (m *Instance) readLog(ctx context.Context, s providers.Service) (string, error) {
	log, err := m.Manager.Log(ctx, s)
	if file := s.Settings().SoleLogFile(); file != "" {
		// A file that cannot be read has nothing to add.
		if tail, tailErr := m.Machine.Run(ctx, "tail", "-n", "500", file); tailErr == nil {
			log = latestStart(string(tail)) + log
		}
	}
	return log, err
}

func (m *Instance) exitReason(ctx context.Context, s providers.Service, wait time.Duration) (reason string, sure bool) {
	_ = change.Poll(ctx, wait, func() (bool, error) {
		log, err := m.readLog(ctx, s)
		if err != nil {
			reason = "its log cannot be read: " + err.Error()
			return true, nil
		}
		reason, sure = fatalLine(log)
		return sure, nil
	})
	return reason, sure
}

// latestStart keeps only lines that etcd may have written: the file is read as root, and the
// member's user can put a link in its place.
func latestStart(file string) string {
	var kept strings.Builder
	for line := range strings.Lines(file) {
		if strings.Contains(line, startLine) {
			kept.Reset()
		}
		if _, ok := parseLogLine(line); ok || plainFatal.MatchString(line) {
			kept.WriteString(strings.TrimSpace(line) + "\n")
		}
	}
	return kept.String()
}

// fatalLine finds in a member's output why it exited. sure is false when the
// answer is only the last thing that was said.
func fatalLine(log string) (reason string, sure bool) {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	// A damaged database makes bbolt crash in many ways, and Go's stack dump may push the first line out of the log.
	where := ""
	if strings.LastIndex(log, "\ngo.etcd.io/bbolt.") > strings.LastIndex(log, startLine) {
		where = ", " + inDatabaseCode
	}
	for _, line := range slices.Backward(lines) {
		if l, ok := parseLogLine(line); ok {
			if l.Level == "fatal" || l.Level == "panic" || slices.Contains(fatalWarnings, l.Message) {
				return l.String(), true
			}
		} else if line = strings.TrimSpace(line); plainFatal.MatchString(line) {
			return cmp.Or(causeOfPanic(lines, line), line+where), true
		}
	}
	if where != "" {
		return "a crash" + where, true
	}
	// A clean stop logs errors about the listeners that it closes.
	if strings.LastIndex(log, `"msg":"received signal; shutting down"`) > strings.LastIndex(log, startLine) {
		return "it was told to stop, by a signal", false
	}
	if complaint := lastComplaint(log); complaint != "" {
		return complaint, false
	}
	if last := lines[len(lines)-1]; last != "" {
		return strings.Join(lines[max(0, len(lines)-3):], "\n"), false
	}
	return "it left no output", false
}

// causeOfPanic finds the log entry that a panic repeats without its error, if there is one.
func causeOfPanic(lines []string, panicLine string) string {
	for _, line := range slices.Backward(lines) {
		if l, ok := parseLogLine(line); ok && l.Error != "" && "panic: "+l.Message == panicLine {
			return "panic: " + l.String()
		}
	}
	return ""
}

// lastComplaint is the latest warning or error in a member's output, or "".
func lastComplaint(log string) string {
	for _, line := range slices.Backward(strings.Split(log, "\n")) {
		if l, ok := parseLogLine(line); ok && (l.Level == "error" || (l.Level == "warn" && l.Error != "")) {
			return l.String()
		}
	}
	return ""
}
