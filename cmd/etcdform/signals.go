package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// watchSignals returns a context that the first SIGINT or SIGTERM cancels. The
// second ends the process, which every change is safe against.
func (a *app) watchSignals() context.Context {
	// With a handler, a write to a closed pipe fails instead of killing the
	// process. Ignoring the signal would do that too, but members would inherit it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		name := "SIGINT"
		if <-signals == syscall.SIGTERM {
			name = "SIGTERM"
		}
		go func() {
			awaitSecond(signals)
			a.exitAtOnce()
		}()
		if name == "SIGINT" && screen(a.stderr) != nil {
			a.tell("") // ends the line on which the terminal has echoed ^C
		}
		if a.changing.Load() {
			a.tell("Stopping: no new change will start. Interrupt again to exit at once.")
		}
		cancel(errors.New("received " + name))
	}()
	return ctx
}

// echoTime is how long a further signal counts as the first one again. timeout(1)
// signals both the process and its group.
const echoTime = 100 * time.Millisecond

func awaitSecond(signals <-chan os.Signal) {
	time.Sleep(echoTime)
	for len(signals) > 0 {
		<-signals
	}
	<-signals
}

func (a *app) exitAtOnce() {
	// A reader that has stalled must not keep the process alive.
	time.AfterFunc(time.Second, func() { os.Exit(exitFailure) })
	if progress := a.progress.Load(); progress != nil {
		progress.End()
	}
	err := errors.New("interrupted twice: exiting at once; run the command again to finish its work")
	a.printer().Error(err)
	if a.jsonAsked.Load() {
		_ = a.document(a.errorDocument(err))
	}
	os.Exit(exitFailure)
}
