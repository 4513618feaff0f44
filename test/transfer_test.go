package test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/storage"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// transfers applies in this process, since only the Go API shows every event. It returns the last event of each text.
// The run stands still while during runs, at the first bytes of a transfer.
func (o *operator) transfers(operation func(*etcdform.Config) (*etcdform.Result, error), during func()) map[string]etcdform.Event {
	o.t.Helper()
	last := map[string]etcdform.Event{}
	paused, resumed, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	loaded, err := etcdform.Load(etcdform.Options{
		Paths: []string{o.dir}, Root: o.root, CacheDir: o.t.TempDir(), Storage: storage.New(), Builtin: &etcdform.Builtin{Path: o.binary, Version: rig.V37},
		Progress: func(e etcdform.Event) {
			if e.Done > 0 {
				if last[e.Text] = e; len(last) == 1 {
					select {
					case paused <- struct{}{}:
						<-resumed
					case <-resumed:
					}
				}
			}
		},
	})
	must(o.t, err)
	go func() {
		_, err := operation(loaded)
		ended <- err
	}()
	select {
	case <-paused:
	case err := <-ended:
		o.t.Fatalf("the run ended without a transfer: %v", err)
	case <-time.After(runLimit):
		o.t.Fatalf("no transfer began within %s", runLimit)
	}
	func() {
		defer close(resumed)
		during()
	}()
	select {
	case err := <-ended:
		must(o.t, err)
	case <-time.After(runLimit):
		o.t.Fatalf("the run did not end within %s", runLimit)
	}
	return last
}

func TestTransfers(t *testing.T) {
	t.Parallel()
	mirror, ms, o := set("mirror", rig.NewMirror(t).URL), freeMembers(t, 1), onThisMachine(t)
	cluster := func(o *operator, version string) *operator {
		return o.configure(ms.cluster(set("version", version), mirror, tlsBlock("enabled = false")))
	}
	cluster(o, rig.V36Old).apply().changed(mainCluster)
	put(t, ms.client(t), "/large", strings.Repeat("x", 1<<20))
	saves, temporary := t.TempDir(), t.TempDir()
	o.env = []string{"TMPDIR=" + temporary}
	file := filepath.Join(saves, "etcd.db")
	o.save(file).exits(0)
	list := func(t *testing.T, dir string) (names []string) {
		entries, err := os.ReadDir(dir)
		must(t, err)
		for _, e := range entries {
			names = append(names, e.Name())
		}
		return names
	}
	haveTotals := func(t *testing.T, events map[string]etcdform.Event, texts ...string) {
		t.Helper()
		for text, e := range events {
			equal(t, "bytes at the end of "+text, e.Done, e.Total)
			texts = slices.DeleteFunc(texts, func(want string) bool { return strings.HasPrefix(text, want) && e.Total > 1<<20 })
		}
		must(t, unless(len(texts) == 0, "no bytes were counted for %q in %v", texts, events))
	}
	// killer runs a command to its end, and returns a way to run it until a crash point.
	killer := func(t *testing.T, command ...string) func(at string) {
		o := o.in(t)
		o.crashing = command
		points, _ := o.crashAt(0)
		return func(at string) {
			t.Helper()
			reached, _ := o.crashAt(1 + slices.IndexFunc(points, func(point string) bool { return strings.Contains(point, at) }))
			must(t, unless(strings.Contains(reached[len(reached)-1], at), "want the run killed at %s: %q", at, reached))
		}
	}

	step(t, "a killed save is cleaned up, and a live one is left alone", func(t *testing.T) {
		o := o.in(t)
		killer(t, "snapshot save", "--file", file)("saving a snapshot")
		equal(t, "files after the kill", len(list(t, saves)), 3)
		o.save(file).exits(0)
		equal(t, "files", list(t, saves), []string{"etcd.db", "etcd.db.json"})

		events := o.transfers(func(c *etcdform.Config) (*etcdform.Result, error) {
			return c.SaveSnapshot(t.Context(), file, etcdform.ClusterOptions{})
		}, func() { o.save(file + "2").exits(0) })
		haveTotals(t, events, "saving a snapshot")
		equal(t, "files", list(t, saves), []string{"etcd.db", "etcd.db.json", "etcd.db2", "etcd.db2.json"})
	})
	step(t, "a killed restore is cleaned up", func(t *testing.T) {
		o, staged := o.in(t), filepath.Join(o.localData(ms[0]), "member.aside-staged")
		killAt := killer(t, "snapshot restore", "--file", file, "--yes")
		killAt("uploading db")
		equal(t, "temporary directories after the kill", len(list(t, temporary)), 1)
		list(t, staged)
		o.apply().changed(mainCluster)
		equal(t, "temporary directories", list(t, temporary), nil)
		_, err := os.Stat(staged)
		equal(t, "the upload is gone", os.IsNotExist(err), true)
		o.converged()

		killAt("rename its data")
		o.save(file + "2").exits(1).advises(advice.Words("is in the middle of a restore"))
		o.restore(file).exits(0)
		o.save(file + "2").exits(0)
		equal(t, "size of /large", len(get(t, ms.client(t), "/large")), 1<<20)
	})
	step(t, "a push and a download count their bytes", func(t *testing.T) {
		o := o.in(t)
		o.write("store.hcl", directoryStore(t, 0).block("offsite"))
		noise := make([]byte, 1<<20)
		rand.Read(noise)
		put(t, ms.client(t), "/noise", string(noise))
		haveTotals(t, o.transfers(func(c *etcdform.Config) (*etcdform.Result, error) {
			return c.PushSnapshot(t.Context(), etcdform.ClusterOptions{})
		}, func() {}), "saving a snapshot", "uploading")
		haveTotals(t, o.transfers(func(c *etcdform.Config) (*etcdform.Result, error) {
			return c.VerifySnapshot(t.Context(), etcdform.SnapshotChoice{Latest: true}, etcdform.ClusterOptions{})
		}, func() {}), "downloading")
	})
	step(t, "a restore and an upgrade count their bytes", func(t *testing.T) {
		o := o.in(t)
		// Another run sweeps the temporary directory that this restore is using.
		sweeper := o.in(t)
		sweeper.env = []string{"TMPDIR=" + os.TempDir()}
		events := o.transfers(func(c *etcdform.Config) (*etcdform.Result, error) {
			verified, err := c.OpenSnapshot(file)
			if err != nil {
				return nil, err
			}
			return c.Restore(t.Context(), verified, etcdform.ClusterOptions{})
		}, func() { sweeper.save(file + "2").exits(0) })
		haveTotals(t, events, "uploading db")
		apply := func(c *etcdform.Config) (*etcdform.Result, error) {
			return c.Apply(t.Context(), etcdform.ApplyOptions{})
		}
		haveTotals(t, cluster(o, rig.V36).transfers(apply, func() {}), "downloading", "copying etcd", "saving a snapshot")
	})
}
