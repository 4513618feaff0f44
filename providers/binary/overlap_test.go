package binary_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/test/rig"
)

// fakeArchive has all three programs, as small scripts.
func (m *machine) fakeArchive() string {
	dir := filepath.Dir(m.fake(rig.V36, "packed"))
	_, err := m.Run(m.t.Context(), "sh", "-c", `cd "$1" && cp etcd etcdctl && cp etcd etcdutl && tar -czf all.tar.gz etcd etcdctl etcdutl`, "sh", dir)
	m.must(err)
	return filepath.Join(dir, "all.tar.gz")
}

func TestPostponedTools(t *testing.T) {
	for name, runEnds := range map[string]bool{"sent later": false, "left to the next run": true} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			desired, installer := providers.Installation{Source: m.fakeArchive()}, m.run()
			etcd, plan, err := installer.Install(t.Context(), desired)
			m.must(err)
			installer.PostponeTools(etcd.Program)
			m.must(change.Run(t.Context(), plan.Changes))
			if names, _ := m.ReadDir(t.Context(), filepath.Dir(etcd.Program)); len(names) != 2 {
				t.Errorf("the installation has %q, want the server and the manifest", names)
			}
			if _, err := os.Lstat(m.bin("etcdctl")); err == nil {
				t.Error("a link points to a program that is not there")
			}

			if runEnds {
				_, summaries := m.apply(desired)
				m.contains(summaries, "/etcdctl (missing), etcdutl (missing)")
			} else {
				m.must(installer.SendTools(t.Context(), etcd.Program))
			}
			m.checkLink("etcdutl", etcd)
			if _, plan, err := m.run().Install(t.Context(), desired); err != nil || len(plan.Changes) > 0 {
				t.Errorf("the next run has %d changes, %v", len(plan.Changes), err)
			}
		})
	}
}

func TestReadAhead(t *testing.T) {
	m := newMachine(t)
	desired, installer := providers.Installation{Source: m.fakeArchive()}, m.run()
	ahead, drop := context.WithCancel(t.Context())
	defer drop()
	installer.ReadAhead(ahead, desired)
	installer.ReadAhead(ahead, desired)
	m.checkEmpty()

	m.apply(desired)
	changes := func() int {
		_, plan, err := installer.Install(t.Context(), desired)
		m.must(err)
		return len(plan.Changes)
	}
	if changes() == 0 {
		t.Error("Install did not use what was read ahead")
	}
	drop()
	if changes() != 0 {
		t.Error("Install used an observation that had been dropped")
	}
}
