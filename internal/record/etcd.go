package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/etcd"
)

// etcdAttemptLimit leaves time to renew a lock through another member, after one
// that never answers.
const etcdAttemptLimit = 3 * time.Second

type etcdBackend struct {
	remote
	members []*etcd.Client
	// current counts the members that have failed, and so picks the next to ask.
	current atomic.Uint32
	// reached is set once any member has accepted a connection.
	reached atomic.Bool
	prefix  string
	noLock  bool
}

// Open reads the TLS files, and does not connect yet.
func (c Etcd) Open() (Backend, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	config, err := c.tlsConfig()
	if err != nil {
		return nil, err
	}
	b := &etcdBackend{prefix: strings.TrimSuffix(cmp.Or(c.Prefix, DefaultEtcdPrefix), "/") + "/", noLock: c.NoLock}
	b.store = b
	for _, url := range c.Endpoints {
		member, err := etcd.Open(etcd.Endpoint{
			URL: url, Dial: b.dial, TLS: config, Username: c.Username, Password: c.Password,
		})
		if err != nil {
			return nil, errors.Join(err, b.Close())
		}
		b.members = append(b.members, member)
	}
	return b, nil
}

func (b *etcdBackend) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		b.reached.Store(true)
	}
	return conn, err
}

// Close implements Backend.
func (b *etcdBackend) Close() error {
	for _, member := range b.members {
		member.Close()
	}
	return nil
}

// call tries one member after another, until one answers or ctx ends. So request
// must be safe to repeat. Waiting is for a cluster that is there: one that has
// refused every connection gets a single round.
func (b *etcdBackend) call(ctx context.Context, request func(context.Context, *etcd.Client) error) error {
	var failure error
	for tried, slow := 1, false; ; tried++ {
		turn := b.current.Load()
		member := b.members[turn%uint32(len(b.members))]
		attempt, cancel := context.WithTimeout(ctx, etcdAttemptLimit)
		err := request(attempt, member)
		slow = slow || attempt.Err() != nil
		cancel()
		switch {
		case err == nil || errors.Is(err, errTakenAway):
			return err
		case errors.Is(ctx.Err(), context.Canceled):
			return context.Cause(ctx)
		case failure == nil || ctx.Err() == nil:
			failure = fmt.Errorf("%s: %s", member.Endpoint.URL, etcdReason(err))
		}
		if !etcd.Transient(err) && !etcd.Learner(err) {
			return failure
		}
		if !slow && tried >= len(b.members) && !b.reached.Load() {
			return fmt.Errorf("no endpoint accepts a connection: %w", failure)
		}
		b.current.CompareAndSwap(turn, turn+1)
		if !pause(ctx, retryInterval) {
			return failure
		}
	}
}

func etcdReason(err error) string {
	reason := etcd.Reason(err)
	if strings.Contains(reason, "tls: certificate required") {
		reason += ": set cert_file and key_file in the backend block to a client certificate that this etcd trusts"
	}
	return reason
}

// get returns nil for a key that does not exist.
func (b *etcdBackend) get(ctx context.Context, key string) (found *mvccpb.KeyValue, err error) {
	err = b.call(ctx, func(ctx context.Context, c *etcd.Client) error {
		answer, err := c.Get(ctx, key)
		if err == nil && len(answer.Kvs) > 0 {
			found = answer.Kvs[0]
		}
		return err
	})
	return found, err
}

// swap returns errChanged unless key is still as it was found.
func (b *etcdBackend) swap(ctx context.Context, key string, found *mvccpb.KeyValue, op clientv3.Op) error {
	var answer *clientv3.TxnResponse
	err := b.call(ctx, func(ctx context.Context, c *etcd.Client) (err error) {
		answer, err = c.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(key), "=", found.GetModRevision())).Then(op).Commit()
		return err
	})
	if err == nil && !answer.Succeeded {
		return errChanged
	}
	return err
}

func (b *etcdBackend) place(workspace string) string { return "etcd at " + b.recordKey(workspace) }

func (b *etcdBackend) load(ctx context.Context, workspace string) (slot, error) {
	key := b.recordKey(workspace)
	found, err := b.get(ctx, key)
	return slot{
		exists: found != nil,
		packed: found.GetValue(),
		write: func(ctx context.Context, packed []byte) error {
			return b.swap(ctx, key, found, clientv3.OpPut(key, string(packed)))
		},
		remove: func(ctx context.Context) error { return b.swap(ctx, key, found, clientv3.OpDelete(key)) },
	}, err
}

// Workspaces implements Backend.
func (b *etcdBackend) Workspaces(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	var answer *clientv3.GetResponse
	err := b.call(ctx, func(ctx context.Context, c *etcd.Client) (err error) {
		answer, err = c.Get(ctx, b.recordKey(""), clientv3.WithPrefix(), clientv3.WithKeysOnly())
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list the records in %s: %w", b.place(""), err)
	}
	var names []string
	for _, kv := range answer.Kvs {
		// Another configuration's prefix may lie under this one.
		if name := strings.TrimPrefix(string(kv.Key), b.recordKey("")); ValidateWorkspace(name) == nil {
			names = append(names, name)
		}
	}
	return names, nil
}
