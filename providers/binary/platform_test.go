package binary_test

import (
	"context"
	"testing"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/binary"
)

// foreign is a host that cannot run the operator's programs, as no host can a Mac's.
type foreign struct{ *machine }

func (h foreign) Facts(ctx context.Context) (host.Facts, error) {
	facts, err := h.machine.Facts(ctx)
	facts.OS, facts.Arch = "linux", "s390x"
	return facts, err
}

func TestBuiltinStaysOffAnotherPlatform(t *testing.T) {
	m := newMachine(t)
	m.build("3.7.4", "")
	installer := binary.New(foreign{m}, release.NewStore(m.cache, m.builtin))
	_, _, err := installer.Install(t.Context(), providers.Installation{Mirror: t.TempDir()})
	m.contains(err, "etcd-v3.7.4-linux-s390x.tar.gz")
}
