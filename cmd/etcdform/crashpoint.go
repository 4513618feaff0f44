//go:build crashpoints

package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/etcdform/etcdform"
)

// withCrashPoints lets tests interrupt a run everywhere, without a list of its steps. It numbers the beginning, each part
// and the end of every step on stderr, and kills this process at the first point that:
//   - has the number ETCDFORM_CRASH_AT,
//   - has the words in ETCDFORM_CRASH_ON, or
//   - is not a line of the file ETCDFORM_CRASH_UNLESS.
func withCrashPoints(listen func(etcdform.Event)) func(etcdform.Event) {
	last, _ := strconv.Atoi(os.Getenv("ETCDFORM_CRASH_AT"))
	words := os.Getenv("ETCDFORM_CRASH_ON")
	passed, err := os.ReadFile(os.Getenv("ETCDFORM_CRASH_UNLESS"))
	onlyPassed := err == nil
	seen := map[etcdform.Event]bool{}
	return func(e etcdform.Event) {
		listen(e)
		// A transfer or a wait repeats its text, and counts once.
		point := etcdform.Event{Kind: e.Kind, Step: e.Step, Text: e.Text}
		if e.Kind == etcdform.ResourceEnded || seen[point] {
			return
		}
		seen[point] = true
		name := fmt.Sprintf("%s: %s %q %q\n", e.Address, e.Kind, e.Summary, e.Text)
		fmt.Fprintf(os.Stderr, "crash point %d: %s", len(seen), name)
		isNew := onlyPassed && !strings.Contains(string(passed), name)
		hasWords := words != "" && strings.Contains(e.Summary+"\n"+e.Text, words)
		if len(seen) == last || isNew || hasWords {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // a process may always signal itself
			select {}
		}
	}
}
