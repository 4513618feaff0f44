package test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/manual"
	"github.com/etcdform/etcdform/test/rig"
)

// A storedCluster has one member with TLS on this machine, and one store.
type storedCluster struct {
	*operator
	ms    members
	store backupStore
	// recipients is the attribute for backup.key, and temporary is TMPDIR.
	recipients, temporary string
}

func newStoredCluster(t *testing.T, store backupStore) storedCluster {
	t.Helper()
	c := storedCluster{operator: onThisMachine(t), ms: freeMembers(t, 1), store: store}
	c.temporary = filepath.Join(filepath.Dir(c.dir), "tmp")
	must(t, os.Mkdir(c.temporary, 0o700))
	c.recipients, c.env = c.newKey("backup.key"), []string{"TMPDIR=" + c.temporary}
	c.with(t, c.recipients).apply().changed(mainCluster)
	c.ctl("put", keptKey, "in-the-clear").exits(0)
	return c
}

// with gives the store's block these lines, for a subtest.
func (c storedCluster) with(t *testing.T, lines ...string) storedCluster {
	c.operator = c.in(t).configure(c.ms.cluster(), c.store.block("offsite", lines...))
	return c
}

// fill adds keys that do not compress.
func (c storedCluster) fill(megabytes int) {
	c.t.Helper()
	ca := keyPair{c.readLocal("pki/ca.crt"), c.readLocal("ca.key")}
	client := rig.NewEtcdClient(c.t, nil, clientv3.Config{Endpoints: []string{c.ms[0].secureURL()}, TLS: ca.login(c.t)})
	value := make([]byte, 1<<20)
	for i := range megabytes {
		rand.Read(value)
		put(c.t, client, fmt.Sprint("/random/", i), string(value))
	}
}

func (c storedCluster) readLocal(name string) []byte {
	c.t.Helper()
	content, err := os.ReadFile(filepath.Join(c.root, c.ms[0].file(name)))
	must(c.t, err)
	return content
}

func (c storedCluster) leftovers() []string {
	left, _ := filepath.Glob(c.temporary + "/.*") // the pattern is valid
	return left
}

func TestEachKindOfStore(t *testing.T) {
	t.Parallel()
	for kind, newStore := range storeKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			c := newStoredCluster(t, newStore(t, 0))
			for _, check := range []struct {
				name string
				run  func(storedCluster, *testing.T)
			}{
				{"push, list and verify", storedCluster.pushesAndVerifies},
				{"a wrong identity", storedCluster.needsTheIdentity},
				{"a flipped byte", storedCluster.findsDamage},
				{"a missing manifest", storedCluster.livesWithoutAManifest},
				{"two pushes at once", storedCluster.pushesTwiceAtOnce},
				{"deletes are forbidden", storedCluster.warnsOfForbiddenDeletes},
				{"a killed push", storedCluster.survivesKills},
				{"many objects, and foreign ones", storedCluster.prunesOnlyItsOwn},
			} {
				step(t, check.name, func(t *testing.T) {
					must(t, os.RemoveAll(c.store.dir))
					check.run(c.with(t, c.recipients), t)
					equal(t, "files in TMPDIR", c.leftovers(), nil)
				})
			}
		})
		t.Run(kind+" that is full", func(t *testing.T) {
			t.Parallel()
			c := newStoredCluster(t, newStore(t, 3<<20))
			c = c.with(t, c.recipients, keepOnlyNewest)
			good := c.push()
			before := c.store.objects(t)
			c.fill(4)
			c.run("snapshot push").exits(1).says("store is full|no space left")
			equal(t, "objects", c.store.objects(t), before)
			equal(t, "the latest", c.verify("--latest", "--json").exits(0).snapshot().ID, good)
		})
	}
}

func (c storedCluster) pushesAndVerifies(t *testing.T) {
	c.run("snapshot list").exits(0).says("No snapshot was found")
	c.verify("--latest").exits(1).says("has no snapshot in .*etcd/main")
	c.run("status").exits(0).says("it has no proven backup").advises(advice.Words("run `etcdform snapshot push`"))
	c.typedWithYes(manual.Guide(t, "backups").Under("Check the backups").Code("sh")).exits(0)
	id, age := c.storeAge()
	must(t, unless(age < time.Minute, "the backup is %s old", age))
	equal(t, "objects", c.store.objects(t), []string{id + ".ca.tar.age", id + ".db.zst.age", id + ".json"})
	listed := c.run("snapshot list", "--json").exits(0).listed()[0]
	stored, err := os.Stat(filepath.Join(c.store.dir, id+".db.zst.age"))
	must(t, err)
	equal(t, "the entry", fmt.Sprint(listed.ID, listed.Revision, listed.Size, listed.Version, listed.Keys), fmt.Sprint(id, c.revision(), stored.Size(), rig.V37, 1))
	must(t, unless(strings.HasSuffix(listed.Location, "etcd/main/"+id+".db.zst.age"), "its location is %s", listed.Location))
	for _, name := range c.store.objects(t) {
		c.store.edit(t, name, func(content []byte) []byte {
			must(t, unless(!bytes.Contains(content, []byte("in-the-clear")) && !bytes.Contains(content, []byte("PRIVATE")), "%s is not encrypted", name))
			return content
		})
	}
	c.verify("--id", "nothing").exits(1).advises(advice.Words("was found with the ID"))
	c.verify("--id", id).exits(0).says("hash that was recorded")
	c.verify("--file", filepath.Join(c.store.dir, id+".db.zst.age")).exits(0).says("hash that was recorded")

	c.with(t, c.recipients, `interval = "1ms"`).run("status").exits(0).says("overdue")
	c.with(t, c.recipients, `interval = "1h"`).run("status").exits(0).hides("overdue")

	r := c.with(t).run("snapshot push", "--json").changed(offsite).advises(advice.Words("Set recipients to a public key from age-keygen"))
	plain := r.snapshot().ID
	equal(t, "objects without encryption", slices.DeleteFunc(c.store.objects(t), func(name string) bool { return strings.HasPrefix(name, id) }),
		[]string{plain + ".db.zst", plain + ".json"})
	c.run("snapshot verify", "--latest").exits(0).says(plain)
	c.with(t, c.recipients).run("snapshot push").exits(0).hides("not encrypted")
}

func (c storedCluster) needsTheIdentity(*testing.T) {
	c.push()
	c.newKey("other.key")
	c.leavesAlone(func() {
		c.run("snapshot restore", "--latest", "--yes").exits(1).advises(advice.Words("name that key's file with --identity")).says("age1")
		r := c.run("snapshot restore", "--latest", "--yes", "--identity", c.dir+"/other.key").exits(1).says("wrong key", "--identity has the key for: age1")
		r.hides("AGE-SECRET-KEY")
		c.run("snapshot verify", "--latest", "--identity", c.dir+"/main.hcl").exits(1).advises(advice.Words("If it has a passphrase"))
		c.write("backup.pub", strings.Split(c.recipients, `"`)[1]+"\n")
		c.run("snapshot verify", "--latest", "--identity", c.dir+"/backup.pub").exits(1).says("is a public key")
		c.run("snapshot verify", "--latest", "--identity", c.dir+"/absent").exits(1).says("--identity: .*no such file")
	})
	c.verify("--latest", "--identity", c.dir+"/other.key").exits(0)
	// A passphrase needs a terminal. A key that is encrypted to another comes through the same kind of pipe.
	const script = `cd "$1"; age -e -i other.key -o locked.key backup.key; "$2" snapshot verify --latest --identity <(age -d -i other.key locked.key)`
	out, err := c.command("bash", "-ec", script, "bash", c.dir, c.binary).CombinedOutput()
	must(c.t, unless(err == nil, "%v\n%s", err, out))
}

func (c storedCluster) findsDamage(t *testing.T) {
	earlier, id := c.push(), c.push()
	replace := func(old, with string) func([]byte) []byte {
		return func(content []byte) []byte { return bytes.Replace(content, []byte(old), []byte(with), 1) }
	}
	for _, damage := range []struct {
		suffix string
		change func([]byte) []byte
	}{
		{".db.zst.age", flipAt(0)}, {".db.zst.age", flipAt(40)}, {".db.zst.age", flipAt(90)}, {".db.zst.age", flipAt(400)}, {".db.zst.age", flipAt(-1)},
		{".ca.tar.age", flipAt(-100)}, {".json", replace(`"keys": 1`, `"keys": 3`)},
	} {
		undo := c.store.edit(t, id+damage.suffix, damage.change)
		c.leavesAlone(func() {
			c.restoreLatest("--yes", "--json").exits(1).says(id+`.* is damaged`, `"code": "damaged_backup"`).advises(advice.Words("Pick an earlier one from"))
		})
		c.verify("--latest").exits(1).says("is damaged")
		undo()
	}
	c.store.edit(t, id+".json", func(text []byte) []byte {
		return regexp.MustCompile(`"hash": \d+`).ReplaceAll(text, []byte(`"hash": 7`))
	})
	c.verify("--latest").exits(1).says("its manifest says 7")
	c.verify("--id", earlier).exits(0)

	plain := c.with(t).push()
	c.store.edit(t, plain+".db.zst", flipAt(300))
	c.verify("--latest").exits(1).says("is damaged")
}

func (c storedCluster) livesWithoutAManifest(t *testing.T) {
	first := c.push()
	c.store.edit(t, first+".json", deleted)
	c.verify("--latest").exits(1).says("no manifest").advises(advice.Words("To use it all the same"))
	c.verify("--id", first).exits(0).says("not proven", "No hash")

	good, cut, garbled := c.push(), c.push(), c.push()
	c.store.edit(t, cut+".db.zst.age", func(content []byte) []byte { return content[:len(content)/2] })
	c.store.edit(t, garbled+".json", flipAt(0))
	c.run("snapshot list").exits(0).says(first+" is not proven: it has no manifest", cut+" is not proven: its snapshot has", garbled+" .*manifest is damaged")
	// Without its manifest, a backup's time is known only to the second.
	damaged := "(" + cut + "|" + garbled + ")"
	c.verify("--latest").exits(1).says(damaged+" .*is damaged", "newest sound one is "+good)
	c.restoreLatest().exits(1).says("Snapshot "+good, "was skipped")
	c.run("status").exits(0).says("the newer backup " + damaged + " is damaged")
	id, _ := c.storeAge()
	equal(t, "the newest in status", id, good)

	last := c.with(t, c.recipients, keepOnlyNewest).push()
	equal(t, "proven backups", c.provenIDs(), []string{last})
	c.verify("--id", first).exits(0)
	c.verify("--id", garbled).exits(0)
}

func (c storedCluster) pushesTwiceAtOnce(t *testing.T) {
	for _, keep := range []string{"", keepOnlyNewest} {
		c := c.with(t, c.recipients, keep)
		first, second := c.start("snapshot push", "--json"), c.start("snapshot push", "--json")
		both := []etcdform.SnapshotInfo{first.wait().changed(offsite).snapshot(), second.wait().changed(offsite).snapshot()}
		slices.SortFunc(both, func(a, b etcdform.SnapshotInfo) int { return b.Time.Compare(a.Time) })
		equal(t, "the latest", c.verify("--latest", "--json").exits(0).snapshot().ID, both[0].ID)
		if keep == "" {
			equal(t, "backups", c.provenIDs(), []string{both[0].ID, both[1].ID})
		}
	}
}

func (c storedCluster) warnsOfForbiddenDeletes(t *testing.T) {
	c = c.with(t, c.recipients, keepOnlyNewest)
	old := c.push()
	allow := c.store.forbidDeletes(t)
	r := c.run("snapshot push", "--json").changed(offsite).says("Warning: .*old ones were not pruned: delete .*" + old)
	r.hides("delete_backup")
	equal(t, "backups", c.provenIDs(), []string{r.snapshot().ID, old})
	allow()
	last := c.push()
	equal(t, "backups", c.provenIDs(), []string{last})
}

func (c storedCluster) survivesKills(t *testing.T) {
	c = c.with(t, c.recipients, keepOnlyNewest)
	c.push()
	c.killedDuring("hashing the restored keys", "snapshot push")
	must(t, unless(len(c.leftovers()) > 0, "the kill left nothing, so the test shows nothing"))
	rig.Eventually(t, patience, "the scratch etcd to end", func() error {
		commands, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is valid
		return unless(!slices.ContainsFunc(commands, func(file string) bool {
			text, _ := os.ReadFile(file) // a process that has ended has none
			return bytes.Contains(text, []byte(c.temporary))
		}), "it still runs")
	})
	c.run("status").exits(0)
	equal(t, "files in TMPDIR after the next run", c.leftovers(), nil)

	c.crashing = []string{"snapshot push"}
	for n, killed := 1, true; killed; n++ {
		_, killed = c.crashAt(n)
		c.verify("--latest").exits(0)
		equal(t, fmt.Sprint("files in TMPDIR after crash point ", n), c.leftovers(), nil)
	}
	last := c.push()
	equal(t, "objects", c.store.objects(t), []string{last + ".ca.tar.age", last + ".db.zst.age", last + ".json"})
}

func (c storedCluster) prunesOnlyItsOwn(t *testing.T) {
	model := c.push()
	write := func(name string, content []byte) string {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(c.store.dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(c.store.dir, name), content, 0o644))
		return name
	}
	// copyAt makes a backup of another time, with edits to its manifest.
	copyAt := func(at time.Time, edits ...string) (names []string) {
		id := at.Format("20060102T150405Z") + "-copied"
		for _, suffix := range []string{".ca.tar.age", ".db.zst.age", ".json"} {
			content, err := os.ReadFile(filepath.Join(c.store.dir, model+suffix))
			must(t, err)
			if suffix == ".json" {
				text := regexp.MustCompile(`"time": "[^"]*"`).ReplaceAllString(string(content), `"time": "`+at.Format(time.RFC3339)+`"`)
				content = []byte(strings.NewReplacer(append(edits, model, id)...).Replace(text))
			}
			names = append(names, write(id+suffix, content))
		}
		return names
	}
	// One backup each hour, up to a Wednesday's evening.
	end := time.Date(2025, 6, 18, 20, 30, 0, 0, time.UTC)
	const copies = 400
	for i := range copies {
		copyAt(end.Add(-time.Duration(i) * time.Hour))
	}
	long := end.AddDate(-1, 0, 0)
	foreign := slices.Concat(
		[]string{write("notes.txt", nil), write("20200101T000000Z-abcdef.db.zst.bak", nil), write("0.json", []byte("{}")),
			write("older/20200101T000000Z-abcdef.json", nil), write("../main2/20200101T000000Z-abcdef.json", nil)},
		copyAt(long, `"cluster_id": "`, `"cluster_id": "1`), copyAt(long.Add(time.Hour), `"format": 1`, `"format": 2`),
		copyAt(long.Add(2*time.Hour), `"cluster": "main"`, `"cluster": "other"`))
	equal(t, "snapshots", len(c.run("snapshot list", "--json").exits(0).listed()), 1+copies+3)
	equal(t, "the latest", c.verify("--latest", "--json").exits(0).snapshot().ID, model)
	c.verify("--id", long.Add(time.Hour).Format("20060102T150405Z")+"-copied").exits(1).says("only a newer etcdform")

	for _, suffix := range []string{".json", ".ca.tar.age", ".db.zst.age"} {
		c.store.edit(t, model+suffix, deleted)
	}
	r := c.with(t, c.recipients, "keep {\n hourly = 3\n daily = 3\n weekly = 3\n}").run("snapshot push", "--json").changed(offsite).says("never pruned")
	equal(t, "backups", c.provenIDs()[:6], []string{
		r.snapshot().ID, "20250618T203000Z-copied", "20250618T193000Z-copied", "20250617T233000Z-copied", "20250615T233000Z-copied",
		long.Add(2*time.Hour).Format("20060102T150405Z") + "-copied",
	})
	for _, name := range foreign {
		_, err := os.Stat(filepath.Join(c.store.dir, name))
		must(t, err)
	}
}

func TestTwoStores(t *testing.T) {
	t.Parallel()
	c, near := newStoredCluster(t, directoryStore(t, 0)), directoryStore(t, 0)
	c.configure(c.ms.cluster()).run("snapshot push").exits(1).advises(advice.Words("add an etcd_backup_store block"))
	both := []string{c.ms.cluster(), near.block("near"), c.store.block("offsite", c.recipients)}
	c.configure(both...).run("snapshot list").exits(0).says("Warning: etcd_backup_store.near: the directory .* does not exist")
	id := c.push()
	equal(t, "copies", c.provenIDs(), []string{id, id})

	step(t, "the encrypted copy comes first", func(t *testing.T) {
		c := c.in(t)
		c.run("snapshot restore", "--latest").exits(1).advises(advice.Words("Or take the copy that is not encrypted")).says("--target etcd_backup_store.near")
		c.run("snapshot restore", "--latest", "--target", "etcd_backup_store.near", "--yes").exits(0)
	})
	step(t, "a damaged copy", func(t *testing.T) {
		o := c.in(t)
		defer c.store.edit(t, id+".db.zst.age", flipAt(-1))()
		o.verify("--latest").exits(1).says("is damaged", "The copy .* is sound")
		o.run("ctl", o.withKey("--latest", "--", "get", keptKey)...).exits(0).says("another copy", "in-the-clear")
	})
	step(t, "one store fails", func(t *testing.T) {
		o := c.in(t)
		o.configure(append(both, block("etcd_backup_store", "broken", inCluster, set("url", "main.hcl/below")))...)
		r := o.run("snapshot push", "--json").exits(1).has("etcd_backup_store.broken", "failed").has(offsite, "changed")
		equal(t, "snapshots beside the error", len(o.run("snapshot list", "--json").exits(1).says("not a directory").listed()), 4)
		o.verify("--latest").exits(1).advises(advice.Words("That store may have the newest backup"))
		o.verify("--id", r.snapshot().ID).exits(0)
		o.run("status").exits(0).says("not a directory")
		o.apply().unchanged()
	})
	step(t, "a variable has no value", func(t *testing.T) {
		o := c.in(t)
		variable := block("variable", "unset")
		o.configure(append(both, variable, block("etcd_key", "/k", inCluster, "value = var.unset"))...).push()
		for _, lines := range [][]string{
			{"url = var.unset"}, {`url = "third"`, "recipients = [var.unset]"}, {`url = "third"`, "keep { daily = var.unset }"}, {"for_each = var.unset", "url = each.key"},
		} {
			o.configure(append(both, variable, block("etcd_backup_store", "third", append(lines, inCluster)...))...)
			o.run("snapshot push").exits(1).says("unset")
			o.run("status").exits(0).says("status goes without etcd_backup_store.third")
		}
		o.push("--target", offsite)
	})
	step(t, "TMPDIR is full", func(t *testing.T) {
		o := c.in(t).configure(both...)
		o.env = []string{"TMPDIR=" + rig.Disk(t, 8192)}
		o.run("snapshot push").exits(1).advises(advice.Words("set TMPDIR to a directory with room"))
		c.in(t).push()
	})
	step(t, "destroy leaves the backups", func(t *testing.T) {
		o, before := c.in(t), c.store.objects(t)
		o.destroy("--delete-data").exits(0)
		equal(t, "objects", c.store.objects(t), before)
	})
}
