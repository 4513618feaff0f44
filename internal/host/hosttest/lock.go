package hosttest

import (
	"context"
	"errors"

	"github.com/etcdform/etcdform/internal/host"
)

func lock(m *machine) {
	for _, holder := range []string{awkwardText + "\n", "short"} {
		ctx, cancel := context.WithCancel(m.ctx)
		held, err := m.Lock(ctx, holder)
		cancel()
		m.must(err)
		_, err = m.Lock(m.ctx, "another")
		var locked *host.LockedError
		if !errors.As(err, &locked) {
			m.t.Fatalf("second Lock = %v, want a *LockedError", err)
		}
		m.equal("refusal", *locked, host.LockedError{Host: m.Name(), Holder: holder})
		held.Release()
		held.Release()
		select {
		case <-held.Lost:
			m.t.Error("a released lock counts as lost")
		default:
		}
	}
}
