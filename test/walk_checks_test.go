package test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/rig"
)

// connect waits for a server only where it has to log in.
func (w *walk) connect(endpoints ...string) *clientv3.Client {
	config := w.anonymous(endpoints)
	if w.files.auth && config.TLS == nil {
		config.Username, config.Password = "root", rootPassword
	}
	return rig.NewEtcdClient(w.t, w.lab.Dial, config)
}

// anonymous takes endpoints of one scheme.
func (w *walk) anonymous(endpoints []string) clientv3.Config {
	if schemeOf(endpoints[0]) == "http" {
		return clientv3.Config{Endpoints: endpoints}
	}
	return clientv3.Config{Endpoints: endpoints, TLS: w.writersFiles()}
}

func schemeOf(url string) string {
	scheme, _, _ := strings.Cut(url, ":")
	return scheme
}

// allServe reports whether each voter serves a read now.
func (w *walk) allServe() bool {
	for _, m := range voters(w.writer.listed()) {
		// Without a login the answer may be a denial, which also takes a quorum.
		c := rig.NewEtcdClient(w.t, w.lab.Dial, w.anonymous(m.ClientURLs))
		ctx, cancel := context.WithTimeout(w.t.Context(), 3*time.Second)
		_, err := c.Get(ctx, "/")
		cancel()
		c.Close()
		if err != nil && !strings.Contains(err.Error(), "user name is empty") {
			return false
		}
	}
	return true
}

// check holds a converged cluster to the promise.
func (w *walk) check() {
	t := w.t
	t.Helper()
	endpoints := w.files.endpoints()
	var processes []string
	var ids []uint64
	acknowledged := w.writer.acknowledged()
	var revision int64
	var hashes []uint32
	rig.Eventually(t, patience, "every voter to serve", func() error { return unless(w.allServe(), "one does not") })
	for i, m := range w.files.members {
		c := w.connect(endpoints[i])
		stored := read(t, c, walkPrefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
		equal(t, "cluster ID of "+m.name, stored.Header.ClusterId, w.writer.clusterID)
		for n := range acknowledged {
			if n >= len(stored.Kvs) || string(stored.Kvs[n].Key) != walkKey(n) {
				t.Fatalf("write %d of %d was acknowledged, and %s lacks it", n, acknowledged, m.name)
			}
		}
		if i == 0 {
			revision = stored.Header.Revision
		}
		hashes = append(hashes, hashAt(t, c, endpoints[i], revision))
		equal(t, "hash of the keys of "+m.name, hashes[i], hashes[0])
		status := call(t, func(ctx context.Context) (*clientv3.StatusResponse, error) { return c.Status(ctx, endpoints[i]) })
		equal(t, "version of "+m.name, status.Version, w.files.version)
		m.startedWith(t, "cmdline", fmt.Sprint("--max-txn-ops=", w.files.txnOps))
		m.startedWith(t, "cmdline", "--data-dir="+m.dataPath)
		ids = append(ids, stored.Header.MemberId)
		c.Close()
	}
	slices.Sort(ids)

	c := w.connect(endpoints...)
	defer c.Close()
	var listed []uint64
	for _, m := range call(t, func(ctx context.Context) (*clientv3.MemberListResponse, error) { return c.MemberList(ctx) }).Members {
		equal(t, m.Name+" is a learner", m.IsLearner, false)
		listed = append(listed, m.ID)
	}
	equal(t, "the member list", slices.Sorted(slices.Values(listed)), ids)
	for _, m := range w.files.members {
		m.hasRaftVoters(t, ids)
	}
	for _, h := range w.lab.Hosts {
		processes = append(processes, strings.Fields(h.Sh(processesScript))...)
	}
	equal(t, "members running on all hosts", len(processes), len(ids))
	w.run("status").exits(0)
	must(t, w.writer.firstBreach())
}

var raftConfiguration = regexp.MustCompile(`switched to configuration (.*?)"`)

// hasRaftVoters checks what Raft itself last logged. From etcd 3.7 it logs IDs in hexadecimal.
func (m member) hasRaftVoters(t *testing.T, ids []uint64) {
	t.Helper()
	inBase := func(base int) (texts []string) {
		for _, id := range ids {
			texts = append(texts, strconv.FormatUint(id, base))
		}
		slices.Sort(texts)
		return texts
	}
	rig.Eventually(t, 15*time.Second, "Raft on "+m.name+" to agree with the member list", func() error {
		line := m.host.Sh("journalctl --all -o cat _SYSTEMD_INVOCATION_ID=" + m.property("InvocationID") + " | grep 'switched to configuration' | tail -n 1")
		found := raftConfiguration.FindStringSubmatch(line)
		if found == nil {
			return fmt.Errorf("it has logged no configuration")
		}
		got := slices.Sorted(slices.Values(strings.Fields(strings.TrimSuffix(strings.TrimPrefix(found[1], "voters=("), ")"))))
		return unless(slices.Equal(got, inBase(10)) || slices.Equal(got, inBase(16)), "it has %s, want the voters %x", found[1], ids)
	})
}

// restartEveryMember makes each replay its log, and shows first that there was nothing left to do.
func (w *walk) restartEveryMember() {
	w.try(w.operator).unchanged()
	w.writer.excuse()
	w.files.plainMembers().crashAndStart()
}
