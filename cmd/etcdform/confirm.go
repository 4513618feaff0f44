package main

import (
	"bufio"
	"context"
	"fmt"
	"strings"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/change"
)

// confirm shows a plan, and returns nil if the operator agrees to it. command is
// the one that asks, and effect what it would do, as in "nothing was removed".
func (a *app) confirm(ctx context.Context, plan *etcdform.Result, question, command, effect string) error {
	printer := a.dialogPrinter()
	printer.Plan(plan)
	printer.Ask(question + "\nType yes or y to go on:")
	answer, err := a.readLine(ctx)
	fmt.Fprintln(a.stderr)
	answer = strings.ToLower(strings.TrimSpace(answer))
	switch {
	case ctx.Err() != nil:
		return change.Interrupted.Errorf(change.Failed, "interrupted, and nothing was %s: %w", effect, context.Cause(ctx))
	case answer == "yes" || answer == "y":
		return nil
	case answer == "" && err != nil:
		return change.NeedsConsent.Errorf(change.Refused,
			"there was no answer, and nothing was %s; give --yes to %s without being asked", effect, command)
	}
	return change.NeedsConsent.Errorf(change.Refused,
		"the answer was not yes, and nothing was %s; give --yes to %s without being asked", effect, command)
}

// readLine gives up on a read that cannot itself be interrupted.
func (a *app) readLine(ctx context.Context) (string, error) {
	type reading struct {
		line string
		err  error
	}
	read := make(chan reading, 1)
	go func() {
		line, err := bufio.NewReader(a.stdin).ReadSlice('\n')
		read <- reading{string(line), err}
	}()
	select {
	case r := <-read:
		return r.line, r.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
