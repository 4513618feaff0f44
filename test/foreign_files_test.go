package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFilesOfOthersSurvive(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 1), onThisMachine(t)
	notes := filepath.Join(o.root, "wal/notes.txt")
	o.put(notes, []byte("precious"))

	o.configure(ms.services(set("config_file", notes))).refuses("config_file", "did not write")
	o.configure(ms.services(set("wal_dir", "/d"), set("data_dir", "/d/a"))).refuses("wal_dir")
	o.configure(ms.services(set("wal_dir", "/wal"))).apply().changed()
	o.converged()
	must(t, os.RemoveAll(filepath.Join(o.root, "var/lib/etcd/etcd0/member/snap/db")))
	o.run("status").exits(1).says("is gone")
	o.destroy("--delete-data").exits(0)

	left, err := filepath.Glob(filepath.Join(o.root, "wal/*"))
	must(t, err)
	equal(t, "what is left in wal_dir", left, []string{notes})
}

func TestOnlyOneMemberIsForced(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 3), onThisMachine(t)
	o.configure(ms.services("force_new_cluster = true")).refuses("Several members are forced")
}

func TestCarriageReturnsEndLines(t *testing.T) {
	t.Parallel()
	o := onThisMachine(t)
	o.configure(strings.ReplaceAll("# A comment.\n"+freeMembers(t, 1).services(), "\n", "\r"))
	o.run("validate").exits(0).says(`\b1 resource`)
}
