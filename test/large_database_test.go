package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/test/rig"
)

// The database has 500 MB in `make test-all-steps`, and a twentieth of that otherwise.
func TestLargeDatabase(t *testing.T) {
	t.Parallel()
	const megabyte = 1_000_000
	size := 25
	if allSteps() {
		size = 500
	}
	mirror, all := rig.NewMirror(t), freeMembers(t, 4)
	// With few entries kept, a new member gets a snapshot and not the log.
	const tuning = "snapshot_count = 100\n  election_timeout = 5000"
	ms := all[:3]
	c := liveOnThisMachine(t, ms, fromMirror(mirror, rig.V35), tuning).keeping()
	client, value := c.connect(ms...), strings.Repeat("x", megabyte)
	for i := range size {
		put(t, client, fmt.Sprint("/large/", i), value)
	}

	// apply returns the last report of each transfer.
	apply := func(t *testing.T) map[string]etcdform.Event {
		transfers := map[string]etcdform.Event{}
		config, err := etcdform.Load(etcdform.Options{Paths: []string{c.dir}, Root: c.root, CacheDir: t.TempDir(), Progress: func(e etcdform.Event) {
			if e.Done > 0 || e.Total > 0 {
				transfers[e.Text] = e
			}
		}})
		must(t, err)
		_, err = config.Apply(t.Context(), etcdform.ApplyOptions{})
		must(t, err)
		for text, e := range transfers {
			t.Logf("%s: %d of %d bytes", text, e.Done, e.Total)
			must(t, unless(e.Total >= e.Done, "%q shows %d bytes of %d", text, e.Done, e.Total))
		}
		return transfers
	}
	showsTheDatabase := func(t *testing.T, transfers map[string]etcdform.Event, words string) {
		for text, e := range transfers {
			if strings.Contains(text, words) && e.Done > 0 && e.Total >= int64(size)*megabyte {
				return
			}
		}
		t.Fatalf("no report of %q has bytes and the database's size: %+v", words, transfers)
	}

	step(t, "an upgrade checks each member for v2 data once", func(t *testing.T) {
		tools, err := filepath.Glob(filepath.Join(c.root, "opt/etcdform/etcd", rig.V35+"*/etcdutl"))
		must(t, err)
		log := filepath.Join(t.TempDir(), "checks")
		must(t, os.Rename(tools[0], tools[0]+".real"))
		must(t, os.WriteFile(tools[0], fmt.Appendf(nil, "#!/bin/sh\necho \"$*\" >>%s\nexec \"$0.real\" \"$@\"\n", log), 0o755))
		c.during(t).declare(ms, fromMirror(mirror, rig.V36), tuning)
		showsTheDatabase(t, apply(t), "snapshot")
		c.during(t).runsVersion(ms, rig.V36)
		checks := readFile(t, log)
		for _, m := range ms {
			equal(t, "checks of "+m.name, strings.Count(string(checks), "/"+m.name+"\n"), 1)
		}
	})

	step(t, "a joining member shows its progress", func(t *testing.T) {
		c.during(t).declare(all, fromMirror(mirror, rig.V36), tuning)
		showsTheDatabase(t, apply(t), all[3].name+" is copying")
		c.during(t).isWell()
	})
}
