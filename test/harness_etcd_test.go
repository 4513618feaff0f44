package test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/rig"
)

// client connects from the first member's host.
func (ms members) client(t *testing.T) *clientv3.Client {
	t.Helper()
	return ms.clientAs(t, "", "")
}

func (ms members) clientAs(t *testing.T, user, password string) *clientv3.Client {
	t.Helper()
	var dial rig.DialFunc
	if h := ms[0].host; h != nil {
		dial = h.Dial
	}
	return rig.NewEtcdClient(t, dial, clientv3.Config{Endpoints: ms.endpoints(), Username: user, Password: password})
}

// serve waits until a linearizable read through each member alone finds that value.
func (ms members) serve(t *testing.T, key, value string) {
	t.Helper()
	for i := range ms {
		equal(t, key+" through "+ms[i].name, get(t, ms[i:i+1].client(t), key), value)
	}
}

// run checks the version of each member.
func (ms members) run(t *testing.T, version string) {
	t.Helper()
	c := ms.client(t)
	for _, m := range ms {
		status := call(t, func(ctx context.Context) (*clientv3.StatusResponse, error) { return c.Status(ctx, m.clientURL()) })
		equal(t, "version of "+m.name, status.Version, version)
	}
}

// call repeats an idempotent request until it succeeds. Attempts are short because a request that meets a change of
// leader may never be answered.
func call[T any](t *testing.T, request func(context.Context) (T, error)) T {
	t.Helper()
	var response T
	rig.Eventually(t, patience, "etcd to answer", func() (err error) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		response, err = request(ctx)
		return err
	})
	return response
}

// absent is what get returns for a key that does not exist.
const absent = "(absent)"

func get(t *testing.T, c *clientv3.Client, key string) string {
	t.Helper()
	if found := read(t, c, key).Kvs; len(found) > 0 {
		return string(found[0].Value)
	}
	return absent
}

func read(t *testing.T, c *clientv3.Client, key string, options ...clientv3.OpOption) *clientv3.GetResponse {
	t.Helper()
	return call(t, func(ctx context.Context) (*clientv3.GetResponse, error) { return c.Get(ctx, key, options...) })
}

func put(t *testing.T, c *clientv3.Client, key, value string) {
	t.Helper()
	call(t, func(ctx context.Context) (*clientv3.PutResponse, error) { return c.Put(ctx, key, value) })
}

// memberIDs maps names to IDs.
func memberIDs(t *testing.T, c *clientv3.Client) map[string]uint64 {
	t.Helper()
	ids := map[string]uint64{}
	list := call(t, func(ctx context.Context) (*clientv3.MemberListResponse, error) { return c.MemberList(ctx) })
	for _, m := range list.Members {
		ids[m.Name] = m.ID
	}
	return ids
}

// rootPassword is found in no output by chance.
const rootPassword = "kumquat-7f3a9c"

// asRoot is the attributes that log in after enableAuth.
var asRoot = set("username", "root") + "\n  " + set("password", rootPassword)

func enableAuth(t *testing.T, c *clientv3.Client) {
	t.Helper()
	// An election can take the answer to a call that went through, so a repeat may find its work done.
	call(t, func(ctx context.Context) (*clientv3.AuthUserAddResponse, error) {
		added, err := c.UserAdd(ctx, "root", rootPassword)
		if errors.Is(err, rpctypes.ErrUserAlreadyExist) {
			err = nil
		}
		return added, err
	})
	call(t, func(ctx context.Context) (*clientv3.AuthUserGrantRoleResponse, error) {
		return c.UserGrantRole(ctx, "root", "root")
	})
	call(t, func(ctx context.Context) (*clientv3.AuthEnableResponse, error) {
		enabled, err := c.AuthEnable(ctx)
		if errors.Is(err, rpctypes.ErrUserEmpty) {
			err = nil
		}
		return enabled, err
	})
}

// A writer is the client that etcdform makes its promise to: it retries idempotent writes, with short attempts.
type writer struct {
	t      *testing.T
	client *clientv3.Client
	prefix string
	stop   context.CancelFunc
	done   chan struct{}
	// outage is how much longer than maxGap writes may stall.
	outage time.Duration

	// These belong to the goroutine until done is closed.
	acknowledged int
	longestGap   time.Duration
}

// maxGap allows for several elections on a busy machine, but not for a lost quorum that waits for a timeout.
const maxGap = 20 * time.Second

// startWriter returns once the cluster takes writes, and goes on writing until finish.
func startWriter(t *testing.T, c *clientv3.Client) *writer {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	w := &writer{t: t, client: c, prefix: fmt.Sprintf("/writer/%d/", time.Now().UnixNano()), stop: stop, done: make(chan struct{})}
	put(t, c, w.key(0), w.key(0))
	w.acknowledged = 1
	go w.write(ctx)
	return w
}

func (w *writer) key(n int) string { return fmt.Sprintf("%s%08d", w.prefix, n) }

func (w *writer) write(ctx context.Context) {
	defer close(w.done)
	// The pace leaves the processor to the members.
	pace := time.NewTicker(25 * time.Millisecond)
	defer pace.Stop()
	for last := time.Now(); ctx.Err() == nil; <-pace.C {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		_, err := w.client.Put(attempt, w.key(w.acknowledged), w.key(w.acknowledged))
		cancel()
		w.longestGap = max(w.longestGap, time.Since(last))
		if err == nil {
			w.acknowledged++
			last = time.Now()
		}
	}
}

// finish checks that writes never stalled, that none that was acknowledged is lost, and that the members hold the same
// data. They are the client's endpoints: call SetEndpoints first if the membership has changed.
func (w *writer) finish() {
	t := w.t
	t.Helper()
	w.stop()
	<-w.done
	if w.longestGap > maxGap+w.outage {
		t.Errorf("no write succeeded for %s", w.longestGap)
	}
	stored := read(t, w.client, w.prefix, clientv3.WithPrefix())
	values := map[string]string{}
	for _, kv := range stored.Kvs {
		values[string(kv.Key)] = string(kv.Value)
	}
	for n := range w.acknowledged {
		if values[w.key(n)] != w.key(n) {
			t.Fatalf("write %d of %d was acknowledged and is lost", n, w.acknowledged)
		}
	}
	var hashes []uint32
	for _, endpoint := range w.client.Endpoints() {
		hashes = append(hashes, hashAt(t, w.client, endpoint, stored.Header.Revision))
		equal(t, "hash of the keys at "+endpoint, hashes[len(hashes)-1], hashes[0])
	}
}

// hashAt returns one member's hash of the keys at a revision.
func hashAt(t *testing.T, c *clientv3.Client, endpoint string, revision int64) uint32 {
	t.Helper()
	conn, err := c.Dial(endpoint)
	must(t, err)
	defer conn.Close()
	return call(t, func(ctx context.Context) (*clientv3.HashKVResponse, error) {
		// A member forgets tokens when it restarts. etcd 3.4 tells a read so in a way that makes the client log in again, but not HashKV.
		if _, err := clientv3.NewKVFromKVClient(pb.NewKVClient(conn), c).Get(ctx, "/", clientv3.WithSerializable()); err != nil {
			return nil, err
		}
		return c.HashKV(ctx, endpoint, revision)
	}).Hash
}

// plainHTTP is for a member on this machine.
var plainHTTP = &http.Client{Timeout: patience}
