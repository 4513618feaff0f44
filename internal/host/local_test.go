package host_test

import (
	"syscall"
	"testing"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/host/hosttest"
)

func TestLocal(t *testing.T) {
	// No mode in the contract may depend on the umask.
	defer syscall.Umask(syscall.Umask(0o077))
	hosttest.Run(t, func(t *testing.T) host.Host { return &host.Local{Layout: host.Layout{Root: t.TempDir()}} })
}
