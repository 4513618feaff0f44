package test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/rig"
)

// property returns a property of the member's unit.
func (m member) property(name string) string {
	return m.host.Sh("systemctl show --value -p " + name + " " + m.unit())
}

// pid is "0" when the unit does not run.
func (m member) pid() string { return m.property("MainPID") }

// proc returns the entries of the running member's "cmdline" or "environ".
func (m member) proc(file string) []string {
	return strings.Split(m.host.Sh("cat /proc/"+m.pid()+"/"+file), "\x00")
}

// startedWith checks for an entry in the running member's "cmdline" or "environ".
func (m member) startedWith(t *testing.T, file, entry string) {
	t.Helper()
	if entries := m.proc(file); !slices.Contains(entries, entry) {
		t.Fatalf("the %s of %s lacks %q: %q", file, m.name, entry, entries)
	}
}

// logged returns the times at which the member logged a message that starts with prefix.
func (m member) logged(prefix string) []time.Time {
	var times []time.Time
	for line := range strings.Lines(m.host.Sh("journalctl --all -o cat -u " + m.unit())) {
		var entry struct{ TS, Msg string }
		if json.Unmarshal([]byte(line), &entry) != nil || !strings.HasPrefix(entry.Msg, prefix) {
			continue
		}
		if at, err := time.Parse("2006-01-02T15:04:05.999999Z0700", entry.TS); err == nil {
			times = append(times, at)
		}
	}
	return times
}

// tookTurns checks that each member has restarted once since a time, and that none was stopped before the one ahead
// of it was ready. It goes by etcd's own log, since sampling could miss a short overlap; hosts share one clock.
func (ms members) tookTurns(t *testing.T, since time.Time) {
	t.Helper()
	type outage struct {
		name     string
		from, to time.Time
	}
	var outages []outage
	for _, m := range ms {
		var stops, ready []time.Time
		rig.Eventually(t, patience, "the journal to show the restart of "+m.name, func() error {
			stops = slices.DeleteFunc(m.logged("received signal"), since.After)
			ready = slices.DeleteFunc(m.logged("ready to serve client requests"), since.After)
			return unless(len(stops) > 0 && len(ready) > 0, "stopped at %v, ready at %v", stops, ready)
		})
		equal(t, "restarts of "+m.name, len(stops), 1)
		outages = append(outages, outage{m.name, stops[0], ready[0]})
	}
	slices.SortFunc(outages, func(a, b outage) int { return a.from.Compare(b.from) })
	for i, next := range outages[1:] {
		if ahead := outages[i]; next.from.Before(ahead.to) {
			t.Fatalf("%s was stopped %s before %s was ready", next.name, ahead.to.Sub(next.from), ahead.name)
		}
	}
}
