package report

import (
	"strings"

	"github.com/etcdform/etcdform"
)

// summary prints the last line of a result. changed is the word for Summary.Changed.
func (p Printer) summary(result *etcdform.Result, operation, changed string) {
	s := result.Summary
	var counts []string
	for _, part := range []struct {
		n    int
		word string
	}{
		{s.Changed, changed}, {s.Unchanged, "unchanged"}, {s.Waiting, "waiting"},
		{s.Failed, "failed"}, {s.Ignored, "ignored"}, {s.Skipped, "skipped"},
	} {
		if part.n > 0 {
			counts = append(counts, number(part.n)+" "+part.word)
		}
	}
	colour, verdict := boldGreen, operation+" complete:"
	if s.Waiting+s.Ignored+s.Skipped > 0 {
		colour = boldYellow
	}
	switch {
	case result.Interrupted:
		colour, verdict = boldRed, operation+" interrupted:"
	case result.Refused:
		colour, verdict = boldRed, operation+" refused, and nothing was changed:"
	case s.Failed > 0 || result.Error != "":
		colour, verdict = boldRed, operation+" failed:"
	case !result.HasChanges() && result.HasPendingRestarts():
		verdict = "No changes, but a restart is pending:"
	case !result.HasChanges():
		verdict = "No changes."
	case operation == "Plan":
		verdict = "Plan:"
	}
	if len(counts) == 0 {
		counts = []string{"0 resources"}
	}
	p.Out.wrapf(2, "%s %s.", p.Out.paint(colour, verdict), strings.Join(counts, ", "))
}
