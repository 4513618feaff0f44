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

func TestSecretForms(t *testing.T) {
	filter := newSecretFilter([]string{"abc", "hunter2", "hunter2000", `a"b\c`, "first line\r\n  second line\n}\n"})
	for text, want := range map[string]string{
		"abc":                           "abc",
		"hunter2000, hunter2":           "(sensitive), (sensitive)",
		fmt.Sprintf("%q", `a"b\c`):      `"(sensitive)"`,
		"+first line\n+  second line\n": "+(sensitive)\n+  (sensitive)\n",
	} {
		if got := filter.text(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestManySecrets(t *testing.T) {
	secrets := make([]string, 50_000)
	for i := range secrets {
		secrets[i] = fmt.Sprintf("token-%d", i)
	}
	filter := newSecretFilter(secrets)
	for _, secret := range secrets {
		if got := filter.text("<" + secret + ">"); got != "<(sensitive)>" {
			t.Fatalf("%s became %s", secret, got)
		}
	}
}

func TestNoSecretLeaves(t *testing.T) {
	const secret = "hunter2"
	filter := newSecretFilter([]string{secret})
	cause := fmt.Errorf("%s: %w", secret, context.Canceled)

	var log strings.Builder
	filter.logger(slog.New(slog.NewTextHandler(&log, nil))).With("with", secret).
		Info(secret, "err", cause, "args", []string{secret}, "bytes", []byte(secret), slog.Group("g", "in", secret))

	for _, out := range []any{
		log.String(),
		filter.error(cause),
		filter.error(&config.Error{Text: secret}),
		filter.event(engine.Event{Summary: secret, Progress: change.Progress{Text: secret}, Err: cause}),
		filter.resource(engine.Outcome{Status: engine.Waiting, Err: cause}),
		filter.resource(engine.Outcome{
			Status: engine.Failed, Err: cause, Action: secret,
			Steps: []engine.Step{{Summary: secret, Diff: secret}}, Notes: []change.Note{{Text: secret}},
		}),
		filter.cluster(status.Cluster{Problems: []string{secret}, Members: []status.Member{{Endpoint: secret, Detail: secret}}}),
	} {
		if text := fmt.Sprintf("%+v", out); strings.Contains(text, secret) || !strings.Contains(text, hidden) {
			t.Errorf("not filtered: %s", text)
		}
	}
	if err := filter.error(cause); !errors.Is(err, context.Canceled) || errors.Unwrap(err) != nil {
		t.Error("a filtered error must match its cause without giving it away")
	}
}
