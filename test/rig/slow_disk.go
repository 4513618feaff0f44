package rig

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

// SlowSyncs delays each fsync of the host's process with an ID, until the returned function is called. The hosts share
// this machine's disk, so it is the process that is slowed, with strace.
func (h *Host) SlowSyncs(pid string, delay time.Duration) (undo func()) {
	t := h.lab.t
	t.Helper()
	must(t, needPrograms("strace"))
	namespace, inner := h.Sh("readlink /proc/"+pid+"/ns/pid"), regexp.MustCompile(`(?m)^NSpid:.*\s`+pid+`$`)
	processes, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	for _, process := range processes {
		status, _ := os.ReadFile(process + "/status")
		if link, _ := os.Readlink(process + "/ns/pid"); link != namespace || !inner.Match(status) {
			continue
		}
		const calls = "fsync,fdatasync"
		cmd := command(nil, "strace", "-f", "-o", "/dev/null", "-e", "trace="+calls, "-e", fmt.Sprintf("inject=%s:delay_enter=%d", calls, delay.Microseconds()),
			"-p", filepath.Base(process))
		log := filepath.Join(h.dir, "strace.log")
		tracer, err := startDaemon(cmd, log)
		must(t, err)
		t.Cleanup(tracer.stop)
		must(t, tracer.await(func() error {
			if said, _ := os.ReadFile(log); !bytes.Contains(said, []byte("attached")) {
				return fmt.Errorf("strace says %q", said)
			}
			return nil
		}))
		return tracer.stop
	}
	t.Fatalf("%s has no process %s", h.Name, pid)
	return nil
}
