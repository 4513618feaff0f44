package test

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func TestDefrag(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 3), onThisMachine(t)
	withQuota := func(bytes int) string {
		// The first member compacts slowly.
		return ms[1:].cluster(ms[0].block("compaction_batch_limit = 1", set("compaction_sleep_interval", "200ms")),
			fmt.Sprint("quota_backend_bytes = ", bytes), tlsBlock("enabled = false"))
	}
	o.configure(withQuota(4_000_000)).apply().changed(mainCluster)
	c, value := ms.client(t), strings.Repeat("x", 500_000)
	tryPut := func(t *testing.T, key, value string) error {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		_, err := c.Put(ctx, key, value)
		return err
	}
	fill := func(t *testing.T, key func(int) string) {
		for i := range 200 {
			if etcd.Is(tryPut(t, key(i), value), rpctypes.ErrNoSpace) {
				return
			}
		}
		t.Fatal("the quota was never reached")
	}
	takesWrites := func(o *operator) {
		o.t.Helper()
		o.run("status").exits(0)
		o.run("plan").exits(0).hides("NOSPACE")
		put(o.t, c, "/after", "yes")
		equal(o.t, "size of /one", len(get(o.t, c, "/one")), len(value))
	}

	step(t, "it ends a space alarm", func(t *testing.T) {
		o := o.in(t)
		liveCluster{operator: o}.lead(ms, ms[2])
		fill(t, func(int) string { return "/one" })
		o.run("status").exits(1).advises(advice.Words("so it takes no writes: run `etcdform defrag`"))
		o.run("plan").exits(0).advises(advice.Words("takes only reads and deletes: run `etcdform defrag`"))
		steps := regexp.MustCompile(`(?s)compact .*: defragment \w+ .*: defragment \w+ .*: defragment etcd2 .*: disarm`)
		sizes := regexp.MustCompile(`(?s)(.* went from [\d.]+ MiB to \d+ KiB){3}`)
		if out := o.follow("A space alarm"); !steps.MatchString(out) || !sizes.MatchString(out) {
			t.Fatalf("want compaction, the leader etcd2 last, the disarming, and three small databases:\n%s", out)
		}
		takesWrites(o)
	})
	step(t, "the live keys exceed the quota", func(t *testing.T) {
		o := o.in(t)
		for _, mend := range []func(){
			func() { o.ctl("del", "/many/", "--prefix").exits(0) },
			func() { o.configure(withQuota(64_000_000)).apply().changed(mainCluster) },
		} {
			// etcd compares the quota with what it has committed, so writes that come together get past it.
			for round := 0; ; round++ {
				var writes sync.WaitGroup
				for i := range 12 {
					writes.Go(func() { _ = tryPut(t, fmt.Sprint("/many/large/", i), value+value) }) // some meet the quota
				}
				writes.Wait()
				fill(t, func(i int) string { return fmt.Sprint("/many/", i) })
				if r := o.run("defrag"); r.code != 0 {
					r.advises(advice.Words("the live keys alone exceed the quota"))
					break
				}
				must(t, unless(round < 5, "the live keys never exceeded the quota"))
				o.ctl("del", "/many/", "--prefix").exits(0)
				o.ctl("compact", "--physical", fmt.Sprint(o.revision())).exits(0)
				o.run("defrag").exits(0)
			}
			mend()
			o.run("defrag").exits(0)
			takesWrites(o)
		}
	})
	step(t, "a member that fails meanwhile stops the run", func(t *testing.T) {
		o := o.in(t)
		liveCluster{operator: o}.lead(ms, ms[2])
		// A member cannot finish its defragmentation while it sends a snapshot, which nobody reads here.
		holding, release := context.WithCancel(t.Context())
		defer release()
		for _, m := range ms[:2] {
			slow, err := clientv3.New(clientv3.Config{
				Endpoints: []string{m.clientURL()}, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithInitialWindowSize(1 << 16)},
			})
			must(t, err)
			defer slow.Close()
			stream, err := slow.SnapshotWithVersion(holding)
			must(t, err)
			context.AfterFunc(holding, func() { stream.Snapshot.Close() })
		}
		defrag := o.start("defrag", "--json")
		rig.Eventually(t, patience, "a member to be defragmented", func() error {
			started, _ := filepath.Glob(filepath.Join(o.root, "var/lib/etcd/*/member/snap/db.tmp.*")) // the pattern is valid
			return unless(len(started) > 0, "none has a new database")
		})
		o.killLocal(ms[2])
		release()
		r := defrag.wait().exits(1)
		equal(t, "members that were defragmented", len(r.document().Resources[0].Changes), 1)
		r.says("cannot defragment .* needs every voter up")
		o.apply().changed(mainCluster)
		takesWrites(o)
	})
}

func TestDataOnAFullDisk(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	h, mirror := lab.Hosts[0], set("mirror", lab.Mirror().URL)
	ms, o := membersAcross(lab.Hosts), overSSH(t, lab, "ops")
	cluster := func(o *operator, version string) *operator {
		return o.configure(hostBlock(h), ms.cluster(set("version", version), mirror, tlsBlock("enabled = false")))
	}
	h.Sh("mkdir -p /var/lib/etcd; mount -t tmpfs -o size=340m,mode=755 small /var/lib/etcd")
	cluster(o, rig.V36Old).apply().changed(mainCluster)
	c := ms.client(t)
	for i := range 4 {
		put(t, c, fmt.Sprint("/large/", i), strings.Repeat("x", 1<<20))
	}
	put(t, c, "/kept", "yes")
	// etcd writes its database some time after it answers, and exits if the disk is full by then. A compaction waits for that.
	o.ctl("compact", "--physical", fmt.Sprint(o.revision())).exits(0)
	free := advice.Words("are needed. Free some space there")
	leave := func(file string, megabytes int) {
		h.Sh(fmt.Sprintf("fallocate -l $(($(df --output=avail -B1 /var/lib/etcd | tail -1) - %d)) %s", megabytes<<20, file))
	}

	step(t, "defrag and an upgrade are refused before they start", func(t *testing.T) {
		o := o.in(t)
		leave("/var/lib/etcd/ballast", 2)
		o.run("defrag").exits(1).advises(free)
		o.configure(hostBlock(h), ms.service(0, on(h))).run("defrag").exits(1).advises(free)
		cluster(o, rig.V36).plan().exits(1).advises(free)
		o.refuses("the snapshot that an upgrade or a takeover needs")
		h.Sh("rm /var/lib/etcd/ballast")
		o.run("defrag").exits(0)
	})
	step(t, "what a power cut left of an upgrade's snapshot makes room for the next", func(t *testing.T) {
		dir := ms[0].dataDir() + "/snapshots"
		h.Sh("mkdir -p " + dir + "; touch " + dir + "/.mine")
		leave(host.TemporaryName(dir+"/before-20200101-000000-etcd-"+rig.V36Old+".db"), 100)
		o.in(t).apply().changed(mainCluster)
		left := strings.Fields(h.Sh("ls -A " + dir))
		equal(t, "hidden files", slices.DeleteFunc(left, func(name string) bool { return name[0] != '.' }), []string{".mine"})
		ms.run(t, rig.V36)
		ms.serve(t, "/kept", "yes")
	})
}
