// Package hosttest checks the contracts of host.Host, for every implementation.
package hosttest

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/etcdform/etcdform/internal/host"
)

// waitLimit bounds every wait.
const waitLimit = 20 * time.Second

// Run checks the host that newHost returns, which may be the same one each
// time. It writes only to directories of its own, under the host's layout root
// or else /tmp, and to its lock. The host needs a POSIX shell and its utilities.
func Run(t *testing.T, newHost func(t *testing.T) host.Host) {
	t.Helper()
	for _, c := range []struct {
		name  string
		check func(*machine)
	}{
		{"Facts", facts},
		{"AbsentPaths", absentPaths},
		{"WriteFile", writeFile},
		{"FailedWriteKeepsOldFile", failedWrite},
		{"WriteIsAtomicAndPrivate", writeIsAtomic},
		{"ConcurrentWrites", concurrentWrites},
		{"AwkwardNames", awkwardNames},
		{"ReadsAtOnce", readsAtOnce},
		{"Directories", directories},
		{"Owners", owners},
		{"Links", links},
		{"Rename", rename},
		{"Stamp", stamp},
		{"Run", run},
		{"RunFailures", runFailures},
		{"RunEndsWithContext", runEndsWithContext},
		{"Spawn", spawn},
		{"SpawnAsUser", spawnAsUser},
		{"Dial", dial},
		{"Lock", lock},
	} {
		t.Run(c.name, func(t *testing.T) { c.check(newMachine(t, newHost(t))) })
	}
}

// A machine is a host under test, with an empty directory on it.
type machine struct {
	host.Host
	t     *testing.T
	ctx   context.Context
	facts host.Facts
	dir   string
}

func newMachine(t *testing.T, h host.Host) *machine {
	ctx, cancel := context.WithTimeout(context.Background(), 6*waitLimit)
	t.Cleanup(cancel)
	m := &machine{Host: h, t: t, ctx: ctx}
	var err error
	m.facts, err = h.Facts(ctx)
	m.must(err)
	m.dir = m.facts.Layout.Path("/tmp/hosttest-" + rand.Text()[:8])
	m.must(h.MkdirAll(ctx, m.dir, host.Access{Mode: 0o755}))
	t.Cleanup(func() { m.must(h.RemoveAll(ctx, m.dir)) })
	return m
}

func (m *machine) path(name string) string { return path.Join(m.dir, name) }

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) equal(what string, got, want any) {
	m.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		m.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// fails expects an error that does not claim that something is absent.
func (m *machine) fails(what string, err error) {
	m.t.Helper()
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		m.t.Errorf("%s: got %v, want an error other than fs.ErrNotExist", what, err)
	}
}

func (m *machine) write(name, content string, mode fs.FileMode) {
	m.t.Helper()
	m.must(m.WriteFile(m.ctx, m.path(name), strings.NewReader(content), host.Access{Mode: mode}))
}

func (m *machine) read(name string) string {
	m.t.Helper()
	content, err := m.ReadFile(m.ctx, m.path(name))
	m.must(err)
	return string(content)
}

func (m *machine) stat(name string) host.Info {
	m.t.Helper()
	info, err := m.Stat(m.ctx, m.path(name))
	m.must(err)
	return info
}

// list joins names with spaces.
func (m *machine) list(name string) string {
	m.t.Helper()
	names, err := m.ReadDir(m.ctx, m.path(name))
	m.must(err)
	return strings.Join(names, " ")
}

func (m *machine) output(argv ...string) string {
	m.t.Helper()
	out, err := m.Run(m.ctx, argv...)
	m.must(err)
	return string(out)
}

func (m *machine) needRoot() {
	m.t.Helper()
	if m.facts.UID != 0 {
		m.t.Skip("needs root on the host")
	}
}
