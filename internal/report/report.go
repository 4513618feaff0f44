// Package report shows results and progress to an operator.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/etcdform/etcdform"
)

// A Printer writes results to Out, and warnings and errors to Err.
type Printer struct {
	Out, Err Stream
	// Verbose shows all that is otherwise summarised.
	Verbose bool
}

// JSON prints one document.
func (p Printer) JSON(document any) error {
	encoder := json.NewEncoder(p.Out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

// Error prints a failure of the command as a whole.
func (p Printer) Error(err error) {
	if invalid, ok := errors.AsType[*etcdform.ConfigError](err); ok {
		p.Diagnostics(invalid.Text)
		return
	}
	p.Err.hanging(0, boldRed, "Error: ", plain, err.Error())
}

// Warn prints warnings that belong to no resource.
func (p Printer) Warn(warnings ...string) {
	for _, warning := range warnings {
		p.Err.warn(warning)
	}
}

// Diagnostics prints rendered errors and warnings about the files.
func (p Printer) Diagnostics(text string) {
	if text == "" {
		return
	}
	for _, line := range lines(text) {
		if rest, ok := strings.CutPrefix(line, "Error:"); ok {
			line = p.Err.wrap(p.Err.paint(boldRed, "Error:")+p.Err.paint(bold, rest), len("Error: "))
		} else if rest, ok := strings.CutPrefix(line, "Warning:"); ok {
			line = p.Err.wrap(p.Err.paint(boldYellow, "Warning:")+p.Err.paint(bold, rest), len("Warning: "))
		} else if strings.HasPrefix(line, "  on ") {
			line = p.Err.wrap(line, len("  on "))
		}
		p.Err.printf("%s\n", line)
	}
}

// Ask prints a question, and leaves the cursor after it.
func (p Printer) Ask(question string) {
	for _, line := range lines(question) {
		p.Err.printf("\n%s", p.Err.wrap(line, 0))
	}
	p.Err.printf(" ")
}

// Valid prints the verdict on a configuration without mistakes.
func (p Printer) Valid(resources int) {
	p.Out.printf("%s %s.\n", p.Out.paint(boldGreen, "The configuration is valid:"), count(resources, "resource"))
}

// HCL prints values. On a terminal, a long list is wrapped between its items.
func (p Printer) HCL(text string) {
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		if strings.HasSuffix(line, "]") {
			line = p.Out.wrap(line, 2)
		}
		p.Out.printf("%s\n", line)
	}
}

// Diff prints a unified diff as it is, so that patch can read it.
func (p Printer) Diff(diff string) {
	for line := range strings.Lines(diff) {
		p.Out.printf("%s\n", p.Out.paint(diffStyle(line), strings.TrimSuffix(line, "\n")))
	}
}

// Log prints lines of a member's log, which cannot steer the terminal. It fails once nobody reads them.
func (p Printer) Log(text string) error {
	if text == "" {
		return nil
	}
	_, err := fmt.Fprintln(p.Out, strings.Join(lines(text), "\n"))
	return err
}
