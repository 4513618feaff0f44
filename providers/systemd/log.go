package systemd

import (
	"context"
	"fmt"
	"regexp"

	"github.com/etcdform/etcdform/providers"
)

// readJournal first has journald take in what a process wrote as it died.
const readJournal = `journalctl --sync 2>/dev/null; exec journalctl --no-pager --quiet --all --output=cat --lines=500 "$@"`

// Log implements providers.ServiceManager. It covers the latest start, with
// what systemd said about its end.
func (m *Manager) Log(ctx context.Context, s providers.Service) (string, error) {
	unit := unitName(s)
	st, err := m.bus.status(ctx, unit)
	if err != nil {
		return "", err
	}
	match := []string{"--unit=" + unit}
	if st.invocation != "" {
		match = []string{"_SYSTEMD_INVOCATION_ID=" + st.invocation, "+", "INVOCATION_ID=" + st.invocation}
	}
	out, err := m.host.Run(ctx, append([]string{"sh", "-c", readJournal, "sh"}, match...)...)
	if err != nil {
		return "", fmt.Errorf("read the journal of %s: %w", unit, err)
	}
	out = routineLines(unit).ReplaceAll(out, nil)
	switch {
	case st.loadError != "":
		out = fmt.Appendln(out, st.loadError)
	case len(out) == 0 && st.crashed():
		out = fmt.Appendf(out, "%s failed with result %q, and the journal has nothing on it\n", unit, st.result)
	}
	return string(out), nil
}

// routineLines matches what systemd says of any failed start, which would stand
// between the reader and the program's last words. Newer versions name the unit
// before its description.
func routineLines(unit string) *regexp.Regexp {
	name := regexp.QuoteMeta(unit)
	return regexp.MustCompile(`(?m)^((Starting|Started|Stopped|Failed to start) (` + name + `|etcd member )|` +
		name + `: (Failed with result 'exit-code'|Consumed |Scheduled restart job)).*\n`)
}
