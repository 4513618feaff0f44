package foreign

import (
	"context"
	"fmt"
	"strconv"

	"github.com/etcdform/etcdform/internal/change"
)

// describeLoaded takes a process, its configuration file, its database and the directory of its log. It prints when the
// host booted, when the file was written, when it was last written or renamed, and whether the process has the others open.
// A container has those under other paths, so the files themselves are compared.
const describeLoaded = `pid=$1
has() { for fd in /proc/"$pid"/fd/*; do for file; do [ ! "$fd" -ef "$file" ] || return 0; done; done; return 1; }
if has "$3" && has "$4"/*.wal; then open=true; else open=false; fi
echo $(sed -n 's/^btime //p' /proc/stat) $(stat -L -c '%Y %Z' "$2") $open`

// checkLoaded finds a configuration file that is newer than its process. etcd does not show what it has loaded, so only
// the directories can be verified. A wrong directory would make the member seem to have lost its data.
func (f *finder) checkLoaded(ctx context.Context, e *Etcd, p process) error {
	if e.ConfigFile == "" || e.Refusal != nil {
		return nil
	}
	s := e.directories()
	out, err := f.machine.Run(ctx, "sh", "-c", describeLoaded, "sh", strconv.Itoa(p.pid), e.ConfigFile, s.Database(), s.WAL())
	var booted, written, replaced int64
	var open bool
	if err == nil {
		_, err = fmt.Sscan(string(out), &booted, &written, &replaced, &open)
	}
	if err != nil {
		return fmt.Errorf("compare %s with process %d: %w", e.ConfigFile, p.pid, err)
	}
	// The kernel cuts the time of the boot to whole seconds.
	started := booted + int64(p.sinceBoot.Seconds()) + 1
	e.FileIsNewer = written > started
	if replaced > started && !open {
		e.Refusal = change.Refuse("%s has changed since etcd started, and names other directories than etcd has open: "+
			"set data-dir and wal-dir there as they were", e.ConfigFile)
	}
	return nil
}

// NewerFile is the warning for a member with FileIsNewer.
func (e *Etcd) NewerFile() string {
	return e.ConfigFile + " has changed since etcd started, and etcd does not show what it has loaded. " +
		"Any edit in that file takes effect with the takeover, and the plan cannot list it"
}
