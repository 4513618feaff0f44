package binary_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coreos/go-semver/semver"
	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/test/rig"
)

func TestRelease(t *testing.T) {
	m, mirror := newMachine(t), rig.NewMirror(t)
	desired := providers.Installation{Version: semver.New(rig.V36), Mirror: mirror.URL}
	_, _, err := m.run().Install(t.Context(), desired)
	m.must(err)
	m.checkEmpty()

	etcd, summaries := m.apply(desired)
	dir := filepath.Dir(etcd.Program)
	m.contains(summaries, "install etcd "+rig.V36+" in "+dir+"\nlink etcd, etcdctl, etcdutl in ")
	if got, err := m.run().Inspect(t.Context(), etcd.Program); got != etcd {
		t.Errorf("Inspect = %+v, %v, want %+v", got, err, etcd)
	}
	m.checkLink("etcdutl", etcd)

	// A member that names no version is repaired from where its etcd came from.
	m.must(os.Remove(filepath.Join(dir, "etcdctl")))
	_, summaries = m.apply(providers.Installation{Current: etcd.Program})
	m.contains(summaries, "repair "+dir+"/etcdctl (missing)")

	archive, checksum := rig.Archive(t, rig.V36)
	desired.Checksum = checksum
	if same, _ := m.apply(providers.Installation{Source: archive}, desired); same != etcd {
		t.Errorf("the same archive as a source gave %+v", same)
	}
	if n := mirror.Downloads(rig.V36); n != 1 {
		t.Errorf("%d downloads", n)
	}
	desired.Checksum = strings.Repeat("0", 64)
	_, _, err = m.run().Install(t.Context(), desired)
	m.contains(err, "wrong checksum")

	m.uninstall(providers.Installation{Version: desired.Version})
	m.checkEmpty()
}

func TestVersionOfABinaryThatIsNotRun(t *testing.T) {
	m := newMachine(t)
	facts, _ := m.Facts(t.Context())
	b, err := release.NewStore(m.cache, nil).Get(t.Context(), release.Request{
		Platform: release.Platform{OS: facts.OS, Arch: facts.Arch}, Source: filepath.Join(rig.Etcd(t, rig.V36), "etcd"), Recorded: true,
	})
	m.must(err)
	m.contains(b.Version, rig.V36)
}

func TestRepair(t *testing.T) {
	beside := func(program, name string) string { return filepath.Join(filepath.Dir(program), name) }
	for name, c := range map[string]struct {
		damage  func(program string) error
		summary string
	}{
		"deleted":        {os.Remove, "etcd (missing)"},
		"altered":        {func(p string) error { return os.WriteFile(p, []byte("x"), 0o755) }, "etcd (altered)"},
		"a directory":    {func(p string) error { return errors.Join(os.Remove(p), os.Mkdir(p, 0o755)) }, "etcd (altered)"},
		"mode":           {func(p string) error { return os.Chmod(p, 0o777) }, "etcd (wrong mode)"},
		"directory mode": {func(p string) error { return os.Chmod(beside(p, ".."), 0o700) }, "(wrong mode)"},
		"lost manifest":  {func(p string) error { return os.Remove(beside(p, "manifest.json")) }, "manifest.json (lost)"},
		"bad manifest":   {func(p string) error { return os.WriteFile(beside(p, "manifest.json"), []byte("{"), 0o644) }, "(lost)"},
		"all gone":       {func(p string) error { return os.RemoveAll(filepath.Dir(p)) }, "install etcd 3.6.1"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.build("3.6.1", "built-in")
			for _, desired := range []providers.Installation{{}, {Source: m.fake("3.6.1", "source")}} {
				before, _ := m.apply(desired)
				m.must(c.damage(before.Program))
				desired.Current = before.Program
				after, summaries := m.apply(desired)
				m.contains(summaries, c.summary)
				if got, err := m.run().Inspect(t.Context(), before.Program); got != before || after != before {
					t.Errorf("had %+v, planned %+v, got %+v, %v", before, after, got, err)
				}
			}
		})
	}
}

func TestBuiltin(t *testing.T) {
	m := newMachine(t)
	_, _, err := m.run().Install(t.Context(), providers.Installation{})
	m.contains(err, "give `version` or `source`")

	m.build(rig.V36, "first")
	etcd, _ := m.apply(providers.Installation{})
	m.checkLink("etcdctl", etcd)
	m.build(rig.V37, "second")
	same, summaries := m.apply(providers.Installation{}, providers.Installation{Version: &etcd.Version, Current: etcd.Program})
	if same != etcd || summaries != "" {
		t.Errorf("after a rebuild: %+v, %s", same, summaries)
	}

	m.must(os.Remove(etcd.Program))
	repaired, _ := m.apply(providers.Installation{Current: etcd.Program, Mirror: rig.NewMirror(t).URL})
	if got, err := m.run().Inspect(t.Context(), etcd.Program); got != repaired || got.Version != etcd.Version {
		t.Errorf("after a repair: %+v, %v", got, err)
	}
}

func TestLinks(t *testing.T) {
	m := newMachine(t)
	low := providers.Installation{Source: m.fake("3.6.9", ""), BinDir: "/other"}
	high, twin := providers.Installation{Source: m.fake("3.6.10", "a")}, providers.Installation{Source: m.fake("3.6.10", "b")}
	m.must(m.WriteFile(t.Context(), m.bin("etcdctl"), strings.NewReader("theirs"), host.Access{Mode: 0o755}))
	lowest, _ := m.apply(low, high, twin)
	kept, _ := m.apply(high)
	_, plan, _ := m.run().Install(t.Context(), high)
	m.contains(plan.Notes, "etcdctl on this machine was not put there by etcdform")

	// A source that is gone is still known by its path.
	m.must(os.Remove(twin.Source))
	m.uninstall(twin)
	m.checkLink("etcd", kept)
	m.uninstall(providers.Installation{}, lowest.Program)
	m.checkLink("etcd", lowest)
	m.uninstall(providers.Installation{})
	if left, _ := filepath.Glob(m.bin("*")); len(left) != 1 || left[0] != m.bin("etcdctl") {
		t.Errorf("bin_dir holds %q", left)
	}
}

func TestNewContentOfASource(t *testing.T) {
	m := newMachine(t)
	desired := providers.Installation{Source: m.fake("3.6.1", "a")}
	old, _ := m.apply(desired)
	desired.Current = old.Program
	m.must(os.Rename(m.fake("3.6.1", "b"), desired.Source))
	if _, ok, err := m.run().Find(t.Context(), desired); ok || err != nil {
		t.Errorf("Find before the install = %v, %v", ok, err)
	}
	etcd, _ := m.apply(desired)
	m.must(os.Remove(filepath.Join(filepath.Dir(etcd.Program), "manifest.json")))
	if found, _, err := m.run().Find(t.Context(), desired); found != etcd || etcd.Program == old.Program {
		t.Errorf("had %+v, installed %+v, found %+v, %v", old, etcd, found, err)
	}
}

func TestBinaryThatDoesNotRunLeavesNothing(t *testing.T) {
	m := newMachine(t)
	m.must(os.MkdirAll(filepath.Join(m.Layout.Installs(), ".staging-killed", "etcd"), 0o755))
	desired := providers.Installation{Source: m.script("echo no GLIBC >&2; exit 1"), Version: semver.New("3.6.1")}
	etcd, plan, err := m.run().Install(t.Context(), desired)
	m.must(err)
	m.contains(change.Run(t.Context(), plan.Changes), "no GLIBC")
	m.checkEmpty()
	if _, err := m.run().Inspect(t.Context(), etcd.Program); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Inspect = %v, want fs.ErrNotExist", err)
	}
}

func TestConcurrentServicesAndRuns(t *testing.T) {
	m := newMachine(t)
	m.build("3.6.1", "")
	var work []func(context.Context) error
	shared := map[string]bool{}
	for range 3 {
		installer := m.run()
		for range 3 {
			_, plan, err := installer.Install(t.Context(), providers.Installation{})
			m.must(err)
			shared[plan.Changes[0].Shared] = true
			work = append(work, func(ctx context.Context) error { return change.Run(ctx, plan.Changes) })
		}
	}
	var g errgroup.Group
	for _, do := range work {
		g.Go(func() error { return do(t.Context()) })
	}
	m.must(g.Wait())
	if _, summaries := m.apply(providers.Installation{}); summaries != "" || len(shared) != 1 {
		t.Errorf("shared as %v, and left to do: %s", shared, summaries)
	}
}

func TestRemovalSeesToEveryBinDir(t *testing.T) {
	m := newMachine(t)
	low, high := providers.Installation{Source: m.fake("3.5.1", "")}, providers.Installation{Source: m.fake("3.6.1", ""), BinDir: "/opt/bin"}
	highest, summaries := m.apply(high, low)
	m.checkLink("etcd", highest)
	m.contains(summaries, m.bin("")+" to the highest version")

	// A block that stays is only looked for.
	run := m.run()
	lowest, _, err := run.Find(t.Context(), low)
	m.must(err)
	plan, err := run.Uninstall(t.Context(), high, nil)
	m.must(err)
	m.must(change.Run(t.Context(), plan.Changes))
	m.checkLink("etcd", lowest)

	m.apply(high, low)
	run = m.run()
	first, err := run.Uninstall(t.Context(), low, nil)
	m.must(err)
	second, err := run.Uninstall(t.Context(), high, nil)
	m.must(err)
	m.must(change.Run(t.Context(), append(first.Changes, second.Changes...)))
	m.checkEmpty()
}
