package main

import (
	"cmp"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/report"
)

func (a *app) printer() report.Printer {
	return report.Printer{Out: a.stream(a.stdout), Err: a.stream(a.stderr), Verbose: a.verbose}
}

// dialogPrinter is for what the operator reads before a question. With --json, stdout is only for the document.
func (a *app) dialogPrinter() report.Printer {
	printer := a.printer()
	if a.json {
		printer.Out = printer.Err
	}
	return printer
}

func (a *app) stream(w io.Writer) report.Stream {
	s := report.Stream{Writer: w}
	if size := screen(w); size != nil {
		s.Color = !a.noColor && os.Getenv("NO_COLOR") == ""
		s.Columns, _ = size()
	}
	return s
}

// screen returns a function that measures the terminal at w, or nil if w is not
// one that understands escape sequences.
func screen(w io.Writer) func() (columns, rows int) {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" || !term.IsTerminal(int(file.Fd())) {
		return nil
	}
	return func() (int, int) {
		columns, rows, _ := term.GetSize(int(file.Fd()))
		return cmp.Or(max(columns, 0), 80), cmp.Or(max(rows, 0), 24)
	}
}

// document prints the JSON document of this invocation, unless it has one.
func (a *app) document(document any) error {
	if a.documented.Swap(true) {
		return nil
	}
	return report.Printer{Out: report.Stream{Writer: a.stdout}}.JSON(document)
}

// errorDocument has the shape that the command's result would have had.
func (a *app) errorDocument(err error) any {
	code := etcdform.ErrorCode(err)
	switch *a.command.Load() {
	case "status":
		return etcdform.StatusResult{Format: etcdform.Format, Clusters: []etcdform.Cluster{}, Error: err.Error(), Code: code}
	case "doctor":
		return etcdform.DoctorResult{Format: etcdform.Format, Clusters: []string{}, Findings: []etcdform.Finding{}, Error: err.Error(), Code: code}
	}
	return etcdform.Result{Format: etcdform.Format, Resources: []etcdform.Resource{}, Error: err.Error(), Code: code}
}

// conclude shows the result of an operation as JSON or with text, and returns
// the operation's error.
func (a *app) conclude(result *etcdform.Result, err error, text func(*etcdform.Result)) error {
	switch {
	case a.json:
		a.printer().Warnings(result)
		return cmp.Or(err, a.document(result))
	case err == nil || len(result.Resources) > 0:
		text(result)
	}
	return err
}

// showReport shows a report as JSON or with text. With failed, the command ends with exitFailure.
func (a *app) showReport(document any, failed bool, text func()) error {
	if !a.json {
		text()
	} else if err := a.document(document); err != nil {
		return err
	}
	if failed {
		return exitCode(exitFailure)
	}
	return nil
}

// perform runs an operation, and shows its result under a name. effect is what it does to a resource.
func (a *app) perform(name, effect string, operation func() (*etcdform.Result, error)) error {
	result, err := a.change(operation)
	return a.conclude(result, err, func(r *etcdform.Result) {
		if r.Snapshot != nil {
			a.printer().Snapshot(*r.Snapshot)
		}
		a.printer().Finished(r, name, effect)
	})
}

// observe runs an operation that changes nothing, under the progress display that load has set up.
func (a *app) observe(operation func() (*etcdform.Result, error)) (result *etcdform.Result, err error) {
	a.progress.Load().During(func() { result, err = operation() })
	return result, err
}

// change is observe for an operation that makes changes.
func (a *app) change(operation func() (*etcdform.Result, error)) (*etcdform.Result, error) {
	a.changing.Store(true)
	defer a.changing.Store(false)
	return a.observe(operation)
}

// tell prints a message on stderr from any goroutine, without disturbing the live display.
func (a *app) tell(message string) {
	if progress := a.progress.Load(); progress != nil {
		progress.Say(message)
		return
	}
	a.stream(a.stderr).Say(message)
}
