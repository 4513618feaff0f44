package etcdform

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/status"
)

func TestNoSecretLeaves(t *testing.T) {
	const secret = "hunter2"
	filter := newSecretFilter([]string{secret}, false)
	cause := fmt.Errorf("%s: %w", secret, context.Canceled)

	var log strings.Builder
	filter.Logger(slog.New(slog.NewTextHandler(&log, nil))).With("with", secret).
		Info(secret, "err", cause, "args", []string{secret}, "bytes", []byte(secret), slog.Group("g", "in", secret))

	for _, out := range []any{
		log.String(),
		filter.error(cause),
		filter.error(&config.Error{Text: secret}),
		filter.event(engine.Event{Summary: secret, Progress: change.Progress{Text: secret}, Err: cause}),
		filter.resource(engine.Outcome{Status: engine.Waiting, Err: cause}),
		filter.resource(engine.Outcome{
			Status: engine.Failed, Err: cause, Action: secret,
			Steps: []engine.Step{{Subject: secret, Summary: secret, Diff: secret}}, Notes: []change.Note{{Text: secret}},
		}),
		filter.cluster(status.Cluster{Problems: []string{secret}, Members: []status.Row{{Endpoint: secret, Detail: secret}}}),
	} {
		if text := fmt.Sprintf("%+v", out); strings.Contains(text, secret) || !strings.Contains(text, "(sensitive)") {
			t.Errorf("not filtered: %s", text)
		}
	}
	if !errors.Is(filter.error(cause), context.Canceled) {
		t.Error("a filtered error does not match its cause")
	}
	for err := filter.error(cause); err != nil; err = errors.Unwrap(err) {
		if strings.Contains(err.Error(), secret) {
			t.Errorf("unwrapping shows the secret: %v", err)
		}
	}
}
