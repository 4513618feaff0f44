package member

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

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

// A serviceLog reads what one service's etcd has said.
type serviceLog struct {
	host    host.Host
	manager providers.ServiceManager
	service providers.Service
}

func (m *Instance) logOf(s providers.Service) serviceLog { return serviceLog{m.Machine, m.Manager, s} }

// read returns what the member has said since its latest start, also if that went to a file alone.
// The manager's part comes last, where it counts most: a start that fails before it opens
// the file leaves only older lines there.
func (l serviceLog) read(ctx context.Context) (string, error) {
	log, err := l.manager.Log(ctx, l.service)
	if file := SettingsOf(l.service).SoleLogFile(); file != "" {
		// A file that cannot be read has nothing to add.
		if tail, tailErr := l.host.Run(ctx, "tail", "-n", "500", file); tailErr == nil {
			log = latestStart(string(tail)) + log
		}
	}
	return log, err
}

func (l serviceLog) exitReason(ctx context.Context, wait time.Duration) (reason string, sure bool) {
	_ = change.Poll(ctx, wait, func() (bool, error) {
		log, err := l.read(ctx)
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
