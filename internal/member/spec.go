// Package member installs, starts, watches and restarts one etcd member.
// Services and clusters are both built from it.
package member

import (
	"fmt"
	"path"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/change"
)

// defaultUser runs a system member unless the files name another.
const defaultUser = "etcd"

// refusal turns the errors among diagnostics into one error, and the warnings
// into notes. They reach here when only the host can tell which etcd will run.
func refusal(diags hcl.Diagnostics, block hcl.Range) (notes []change.Note, err error) {
	var errs []string
	for _, d := range diags {
		at := block
		if d.Subject != nil {
			at = *d.Subject
		}
		text := fmt.Sprintf("%s:%d: %s. %s", path.Clean(at.Filename), at.Start.Line, d.Summary, d.Detail)
		if d.Severity == hcl.DiagError {
			errs = append(errs, text)
		} else {
			notes = append(notes, change.Note{Kind: change.Warning, Text: text})
		}
	}
	if len(errs) > 0 {
		return notes, change.Refuse("%s", strings.Join(errs, "\n"))
	}
	return notes, nil
}
