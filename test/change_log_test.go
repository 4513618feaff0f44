package test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

const continuous = "continuous = true"

// segments are the names in the change log, sorted.
func (s backupStore) segments(t *testing.T) []string {
	t.Helper()
	return slices.DeleteFunc(s.changes().objects(t), func(name string) bool { return name[0] == '.' })
}

func (s backupStore) changes() backupStore { return backupStore{dir: filepath.Join(s.dir, "changes")} }

func (o *operator) spans() []etcdform.Span {
	o.t.Helper()
	var list etcdform.SnapshotList
	o.run("snapshot list", "--json").exits(0).decode(&list)
	return list.Spans
}

func (o *operator) onlySpan() etcdform.Span {
	o.t.Helper()
	spans := o.spans()
	must(o.t, unless(len(spans) == 1, "want one span: %+v", spans))
	return spans[0]
}

// A storedKey is all that a client can learn of a key.
type storedKey struct {
	Value                             string
	Created, Modified, Version, Lease int64
}

func contents(t *testing.T, c *clientv3.Client, revision int64) map[string]storedKey {
	t.Helper()
	all := map[string]storedKey{}
	for _, kv := range read(t, c, "\x00", clientv3.WithFromKey(), clientv3.WithRev(revision)).Kvs {
		all[string(kv.Key)] = storedKey{string(kv.Value), kv.CreateRevision, kv.ModRevision, kv.Version, kv.Lease}
	}
	return all
}

// mixedLoad makes every kind of change, from several clients, until it is stopped.
func mixedLoad(t *testing.T, c *clientv3.Client) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for client := range uint64(4) {
		random := rand.New(rand.NewPCG(testSeed(t), client))
		key := func() string {
			return fmt.Sprintf("/%s/%d/%02d", []string{"app", "other"}[random.IntN(2)], client, random.IntN(50))
		}
		clients.Go(func() {
			// Any of these may fail. What counts is what the cluster has afterwards.
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				attempt, cancel := context.WithTimeout(ctx, time.Second)
				switch value := fmt.Sprintf("\xff\x00%d", random.Int()); random.IntN(12) {
				case 0:
					_, _ = c.Delete(attempt, strings.TrimRight(key(), "01234"), clientv3.WithPrefix())
				case 1, 2:
					_, _ = c.Txn(attempt).Then(clientv3.OpPut(key()+"a", value), clientv3.OpDelete(key()), clientv3.OpPut(key()+"\xfe", "")).Commit()
				case 3:
					if lease, err := c.Grant(attempt, 3600); err == nil {
						if _, _ = c.Put(attempt, key(), value, clientv3.WithLease(lease.ID)); random.IntN(3) == 0 {
							_, _ = c.Revoke(attempt, lease.ID)
						}
					}
				default:
					_, _ = c.Put(attempt, key(), value)
				}
				cancel()
			}
		})
	}
	return func() {
		cancel()
		clients.Wait()
	}
}

func TestRestoreToAMoment(t *testing.T) {
	t.Parallel()
	c, ms := bareHosts(t, 3)
	store := onS3(c.lab.StartS3(t))
	c.write("store.hcl", store.block("offsite", continuous, c.newKey("backup.key")))
	c.write("auth.hcl", block("etcd_auth", "main", inCluster, set("root_password", rootPassword)))
	c = c.bootstrap(ms)
	w := c.watch("--interval", "3s")

	step(t, "a prefix is deleted by mistake, under load", func(t *testing.T) {
		c, w := c.during(t), w.in(t)
		client := c.connect(ms...)
		w.stores(1)
		stop := mixedLoad(t, client)
		w.stores(c.revision() + 200)
		lease := call(t, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) { return client.Grant(ctx, 7200) })
		call(t, func(ctx context.Context) (*clientv3.PutResponse, error) {
			return client.Put(ctx, "/app/leased", "medlar-in-the-log", clientv3.WithLease(lease.ID))
		})
		c.run("member restart", "--lock-timeout", "1m").exits(0)
		mistake := call(t, func(ctx context.Context) (*clientv3.DeleteResponse, error) {
			return client.Delete(ctx, "/app/", clientv3.WithPrefix())
		})
		before := mistake.Header.Revision - 1
		w.stores(before + 100)
		stop()
		want := contents(t, client, before)
		must(t, unless(mistake.Deleted > 10, "the mistake deleted %d keys", mistake.Deleted))
		for _, name := range store.segments(t) {
			text, err := os.ReadFile(filepath.Join(store.changes().dir, name))
			must(t, unless(err == nil && strings.HasPrefix(string(text), "age-encryption.org/"), "%s is not encrypted: %v", name, err))
		}

		// The manual finds the revision.
		out := c.follow("Find the revision of a mistake", "CHANGES="+store.changes().dir, "PREFIX=/app/lea")
		must(t, unless(strings.Contains(out, fmt.Sprint(before+1, " ")), "want revision %d in:\n%s", before+1, out))
		out = c.follow("Go back to a moment", fmt.Sprint("REVISION=", before))
		must(t, unless(strings.Contains(out, "from the change log"), "want the replay in:\n%s", out))

		client = c.connect(ms...)
		equal(t, "the keys", contents(t, client, 0), want)
		ttl := call(t, func(ctx context.Context) (*clientv3.LeaseTimeToLiveResponse, error) {
			return client.TimeToLive(ctx, lease.ID)
		})
		equal(t, "the lease's TTL", ttl.GrantedTTL, 7200)
		call(t, func(ctx context.Context) (*clientv3.LeaseRevokeResponse, error) { return client.Revoke(ctx, lease.ID) })
		equal(t, "the key of the lease, once that is revoked", get(t, client, "/app/leased"), absent)
	})
	step(t, "the log goes on with the restored cluster, and then every host is lost", func(t *testing.T) {
		c, w := c.during(t), w.in(t)
		client := c.connect(ms...)
		w.stores(c.revision())
		var acknowledged []time.Time
		for began := time.Now(); time.Since(began) < 13*time.Second; time.Sleep(20 * time.Millisecond) {
			put(t, client, "/count", fmt.Sprint(len(acknowledged)))
			acknowledged = append(acknowledged, time.Now())
		}
		// The machine of watch is lost too, or it would store the rest.
		w.kill()
		startOver(c.operator, c.lab)
		c.restoreLatest("--yes").exits(0)
		var last int
		_, err := fmt.Sscan(c.value("/count"), &last)
		must(t, err)
		lost := acknowledged[len(acknowledged)-1].Sub(acknowledged[last])
		t.Log("lost:", lost)
		must(t, unless(lost <= 10*time.Second, "the last %s are missing", lost))
		c.apply().exits(0)
		c.doctor().lacks("data_differs")
	})
}

func TestTheChangeLogOnEachVersion(t *testing.T) {
	t.Parallel()
	for _, version := range []string{rig.V34, rig.V35, rig.V36} {
		t.Run(version, func(t *testing.T) {
			ms := freeMembers(t, 1)
			c := liveOnThisMachine(t, ms, set("etcd_bin", filepath.Join(rig.Etcd(t, version), "etcd"))).keeping()
			c.withStore(continuous)
			w, client := c.watch(), c.connect(ms...)
			w.stores(1)
			stop := mixedLoad(t, client)
			rig.Eventually(t, patience, "some writes", func() error { return unless(c.revision() > 300, "too few") })
			stop()
			c.doctor().lacks("not_checked")
			revision := c.revision() - 20
			want := contents(t, client, revision)
			w.stop()
			c.run("snapshot restore", c.withKey("--revision", fmt.Sprint(revision), "--yes")...).exits(0)
			equal(t, "the keys", contents(t, c.connect(ms...), 0), want)
			c.ctl("put", "/after", "yes").exits(0)
		})
	}
}

func TestTheSpansOfTheChangeLog(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 1)
	c, store := liveOnThisMachine(t, ms), directoryStore(t, 0)
	key, client := c.newKey("backup.key"), c.connect(ms...)
	c.write("store.hcl", store.block("offsite", continuous, key))
	// write returns a time at which the key had the value.
	write := func(value string) (revision int64, at string) {
		put(t, client, "/state", value)
		time.Sleep(time.Second)
		defer time.Sleep(100 * time.Millisecond)
		return c.revision(), time.Now().Format(time.RFC3339Nano)
	}
	readAt := func(t *testing.T, choice ...string) *result {
		return c.in(t).run("ctl", append(c.withKey(choice...), "--", "get", "/state", "--print-value-only")...)
	}
	has := func(t *testing.T, value string, choice ...string) *result {
		t.Helper()
		r := readAt(t, choice...).exits(0)
		equal(t, fmt.Sprint("the value with ", choice), strings.TrimSpace(r.stdout), value)
		return r
	}
	write("in the snapshot")
	first := c.push()
	step(t, "without a log", func(t *testing.T) {
		readAt(t, "--revision", "5").exits(1).advises(advice.Words("since its stores have no change log"))
		has(t, "in the snapshot", "--id", first)
	})

	w := c.watch()
	w.stores(1)
	one, atOne := write("one")
	two, atTwo := write("two")
	w.stop()
	step(t, "by revision and by time", func(t *testing.T) {
		has(t, "one", "--revision", fmt.Sprint(one))
		has(t, "one", "--at", atOne)
		has(t, "one", "--id", first, "--at", atOne)
		has(t, "two", "--latest")
		has(t, "in the snapshot", "--id", first)
		has(t, "two", "--at", atTwo).says("the store has nothing after revision")
		c.in(t).verify("--latest").exits(0).says("2 revisions from the change log", "the change log follows from them")
		c.in(t).run("snapshot list").exits(0).says(fmt.Sprintf("revisions %d to %d", one-1, two))
	})
	step(t, "mistakes", func(t *testing.T) {
		readAt(t, "--at", "2030-01-31 02:15").exits(1).advises(advice.Words("is not a date and a time with a zone"))
		readAt(t, "--at", time.Now().UTC().Add(time.Hour).Format("2006-01-02T15:04:05Z")).exits(1).advises(advice.Words("Check the time's zone"))
		has(t, "two", "--at", time.Now().UTC().Add(time.Hour).Format("2006-01-02T15:04:05")+"+0100")
		readAt(t, "--at", "2001-01-31T02:15:00Z").exits(1).says("which no backup and change log lead to")
		readAt(t, "--revision", "0").exits(1).says("1 or more")
		readAt(t, "--revision", "3", "--at", atOne).exits(1).says("only one can be used")
		readAt(t, "--revision", "3", "--file", "some.db").exits(1).says("only one can be used")
		c.in(t).run("snapshot verify", "--revision", fmt.Sprint(one)).exits(1).says("--identity")
	})

	_, atThree := write("three")
	w = c.watch()
	w.stores(two + 1)
	w.stop()
	step(t, "a pause that etcd's history covers leaves no gap, but no exact time", func(t *testing.T) {
		equal(t, "the end", c.in(t).onlySpan().ToRevision, two+1)
		has(t, "two", "--at", atThree).says("was catching up")
	})

	missed, atMissed := write("missed")
	write("compacted")
	write("in the second snapshot")
	c.ctl("compact", fmt.Sprint(c.revision())).exits(0)
	w = c.watch()
	w.stores(c.revision())
	last, _ := write("last")
	w.shows("etcdform_change_log_gaps_total", 1)
	w.logs("the change log has a gap")
	w.stop()
	step(t, "a compaction leaves a gap, and starts a snapshot", func(t *testing.T) {
		equal(t, "spans", len(c.in(t).spans()), 2)
		readAt(t, "--at", atMissed).exits(1).says("which no backup and change log lead to")
		r := readAt(t, "--revision", fmt.Sprint(missed)).exits(1).advises(advice.Words("Choose a moment in one of these spans"))
		told := regexp.MustCompile(`revisions \d+ to (\d+), from \S+ to (\S+)`).FindAllStringSubmatch(r.stderr, -1)
		for i, value := range []string{"last", "three"} {
			has(t, value, "--revision", told[i][1])
			has(t, value, "--at", told[i][2])
		}
	})
	step(t, "damage", func(t *testing.T) {
		segments := store.segments(t)
		undo := store.changes().edit(t, segments[len(segments)-1], flipAt(-5))
		c.in(t).verify("--latest", "--json").exits(1).says("damaged_backup")
		r := readAt(t, "--latest").exits(1).advises(advice.Words("The change log is sound up to revision"))
		has(t, "in the second snapshot", strings.Fields(regexp.MustCompile(`--revision \d+`).FindString(r.stderr))...)
		undo()

		defer store.edit(t, c.in(t).provenIDs()[0]+".json", deleted)()
		has(t, "three", "--latest").says(fmt.Sprintf("has a gap after revision %d, so its later revisions, up to %d, cannot be restored", two+1, last))
	})
	step(t, "a push prunes the log that no backup leads into", func(t *testing.T) {
		c.in(t).push()
		must(t, unless(len(store.segments(t)) > 2, "the log of the last hours is gone"))
		c.write("store.hcl", store.block("offsite", continuous, key, keepOnlyNewest))
		c.in(t).push()
		equal(t, "segments", len(store.segments(t)), 0)
		has(t, "last", "--latest")
	})
}

func TestALostPrefixAndANewKey(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 1)
	c, store := liveOnThisMachine(t, ms), directoryStore(t, 0)
	client := c.connect(ms...)
	c.write("store.hcl", store.block("offsite", continuous, c.newKey("backup.key")))
	first := c.push()
	c.doctor().names("change_log_stopped", isWarning, offsite)
	w := c.watch()
	w.stores(1)
	c.doctor().isQuiet()

	lost := map[string]string{"/app/with space": "\xff\x00\n\n", "/app/empty": "", "/app/plain": "-v"}
	for key, value := range lost {
		put(t, client, key, value)
	}
	before := c.revision()
	c.ctl("del", "--prefix", "/app/").exits(0)
	put(t, client, "/later", "kept")
	w.stores(before + 2)
	c.follow("A prefix is lost", fmt.Sprint("REVISION=", before), "PREFIX=/app/")
	lost["/later"] = "kept"
	for key, value := range lost {
		equal(t, key, get(t, client, key), value)
	}

	c.write("store.hcl", store.block("offsite", continuous, c.newKey("new.key")))
	w.shows(`etcdform_changes_total\{kind="upload"\}`, 1)
	put(t, client, "/later", "again")
	w.stores(c.revision())
	verify := func(args ...string) *result { return c.run("snapshot verify", args...) }
	old, current := c.dir+"/backup.key", c.dir+"/new.key"
	verify("--latest", "--identity", current).exits(0).says("from the change log")
	across := []string{"--id", first, "--revision", fmt.Sprint(c.revision()), "--identity", old}
	verify(across...).exits(1).advises(advice.Words("once for the old key and once for the new"))
	verify(append(across, "--identity", current)...).exits(0)

	c.write("store.hcl", "")
	w.logs("a store gets no more backups")
	w.stop()
}
