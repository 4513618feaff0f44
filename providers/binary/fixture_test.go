package binary_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/binary"
)

// A machine is this one under a root, as each new run of etcdform sees it.
type machine struct {
	host.Local
	t       *testing.T
	cache   string
	builtin *release.Builtin
	hashed  atomic.Int32
}

func newMachine(t *testing.T) *machine {
	t.Parallel()
	return &machine{Local: host.Local{Layout: host.Layout{Root: t.TempDir()}}, t: t, cache: t.TempDir()}
}

func (m *machine) Digest(ctx context.Context, name string) (string, error) {
	m.hashed.Add(1)
	return m.Local.Digest(ctx, name)
}

func (m *machine) run() *binary.Installer { return binary.New(m, release.NewStore(m.cache, m.builtin)) }

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

// apply plans all requests before it changes anything, and then checks that a
// run with no cache finds nothing to do and hashes nothing. It returns the
// first request's etcd, and all summaries.
func (m *machine) apply(all ...providers.Installation) (providers.Etcd, string) {
	m.t.Helper()
	var (
		etcds     []providers.Etcd
		changes   []change.Change
		summaries string
	)
	first := m.run()
	for _, desired := range all {
		etcd, plan, err := first.Install(m.t.Context(), desired)
		m.must(err)
		etcds, changes = append(etcds, etcd), append(changes, plan.Changes...)
	}
	for _, c := range changes {
		summaries += c.Summary + "\n"
	}
	m.must(change.Run(m.t.Context(), changes))

	m.hashed.Store(0)
	second := binary.New(m, release.NewStore("", nil))
	for n, desired := range all {
		etcd, plan, err := second.Install(m.t.Context(), desired)
		if err != nil || len(plan.Changes) > 0 || etcd != etcds[n] || m.hashed.Load() > 0 {
			m.t.Fatalf("second run: %+v, %+v, %v, %d hashed; the first had %+v", etcd, plan.Changes, err, m.hashed.Load(), etcds[n])
		}
	}
	return etcds[0], summaries
}

func (m *machine) uninstall(desired providers.Installation, keep ...string) {
	m.t.Helper()
	plan, err := m.run().Uninstall(m.t.Context(), desired, keep)
	m.must(err)
	m.must(change.Run(m.t.Context(), plan.Changes))
}

func (m *machine) bin(name string) string { return m.Layout.Path("/usr/local/bin/" + name) }

func (m *machine) checkLink(name string, to providers.Etcd) {
	m.t.Helper()
	if got, err := os.Readlink(m.bin(name)); got != filepath.Join(filepath.Dir(to.Program), name) {
		m.t.Errorf("%s links to %q (%v), want beside %s", name, got, err, to.Program)
	}
}

func (m *machine) checkEmpty() {
	m.t.Helper()
	if left, _ := os.ReadDir(m.Layout.Root); len(left) > 0 {
		m.t.Errorf("left behind: %v", left)
	}
}

func (m *machine) contains(got any, want string) {
	m.t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		m.t.Errorf("got %v, want it to contain %q", got, want)
	}
}

// script writes a stand-in for etcd.
func (m *machine) script(body string) string {
	name := filepath.Join(m.t.TempDir(), "etcd")
	m.must(os.WriteFile(name, []byte("#!/bin/sh\n"+body+"\n"), 0o700))
	return name
}

func (m *machine) fake(version, build string) string {
	return m.script("echo 'etcd Version: " + version + "' # " + build)
}

func (m *machine) build(version, build string) {
	m.builtin = &release.Builtin{Path: m.fake(version, build), Version: *semver.New(version)}
}
