// Package etcd keeps records in an etcd cluster.
package etcd

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/record/remote"
	"github.com/etcdform/etcdform/internal/textfile"
)

// attemptLimit leaves time to renew a lock through another member, after one
// that never answers.
const attemptLimit = 3 * time.Second

type backend struct {
	remote.Records
	members []*etcd.Client
	// current counts the members that have failed, and so picks the next to ask.
	current atomic.Uint32
	// reached is set once any member has accepted a connection.
	reached  atomic.Bool
	settings record.Etcd
}

// Open reads the TLS files, and does not connect yet.
func Open(c record.Etcd) (record.Backend, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	config, err := tlsConfig(c)
	if err != nil {
		return nil, err
	}
	b := &backend{settings: c}
	b.Store = b
	for _, url := range c.Endpoints {
		member, err := etcd.Open(etcd.Endpoint{
			URL: url, Dial: b.connect, TLS: config, Username: c.Username, Password: c.Password,
		})
		if err != nil {
			return nil, errors.Join(err, b.Close())
		}
		b.members = append(b.members, member)
	}
	return b, nil
}

func (b *backend) connect(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		b.reached.Store(true)
	}
	return conn, err
}

func (b *backend) Close() error {
	for _, member := range b.members {
		member.Close()
	}
	return nil
}

// call tries one member after another, until one answers or ctx ends. So request
// must be safe to repeat. A cluster that has refused every connection so far
// gets a single round, and is not waited for.
func (b *backend) call(ctx context.Context, request func(context.Context, *etcd.Client) error) error {
	var failure error
	for tried, slow := 1, false; ; tried++ {
		turn := b.current.Load()
		member := b.members[turn%uint32(len(b.members))]
		attempt, cancel := context.WithTimeout(ctx, attemptLimit)
		err := request(attempt, member)
		slow = slow || attempt.Err() != nil
		cancel()
		switch {
		case err == nil || errors.Is(err, record.ErrTakenAway):
			return err
		case errors.Is(ctx.Err(), context.Canceled):
			return context.Cause(ctx)
		case failure == nil || ctx.Err() == nil:
			failure = fmt.Errorf("%s: %s", member.Endpoint.URL, reasonOf(err))
		}
		if !etcd.Transient(err) && !etcd.Learner(err) {
			return failure
		}
		if !slow && tried >= len(b.members) && !b.reached.Load() {
			return fmt.Errorf("no endpoint accepts a connection: %w", failure)
		}
		b.current.CompareAndSwap(turn, turn+1)
		if change.Sleep(ctx, remote.RetryInterval) != nil {
			return failure
		}
	}
}

func reasonOf(err error) string {
	reason := etcd.Reason(err)
	if strings.Contains(reason, "tls: certificate required") {
		reason += ": set cert_file and key_file in the backend block to a client certificate that this etcd trusts"
	}
	return reason
}

// get returns nil for a key that does not exist.
func (b *backend) get(ctx context.Context, key string) (found *mvccpb.KeyValue, err error) {
	err = b.call(ctx, func(ctx context.Context, c *etcd.Client) error {
		answer, err := c.Get(ctx, key)
		if err == nil && len(answer.Kvs) > 0 {
			found = answer.Kvs[0]
		}
		return err
	})
	return found, err
}

// swap returns remote.ErrChanged unless key is still as it was found.
func (b *backend) swap(ctx context.Context, key string, found *mvccpb.KeyValue, op clientv3.Op) error {
	var answer *clientv3.TxnResponse
	err := b.call(ctx, func(ctx context.Context, c *etcd.Client) (err error) {
		answer, err = c.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(key), "=", found.GetModRevision())).Then(op).Commit()
		return err
	})
	if err == nil && !answer.Succeeded {
		return remote.ErrChanged
	}
	return err
}

func (b *backend) Place(workspace string) string { return "etcd at " + b.settings.RecordKey(workspace) }

func (b *backend) Load(ctx context.Context, workspace string) (remote.Slot, error) {
	key := b.settings.RecordKey(workspace)
	found, err := b.get(ctx, key)
	return remote.Slot{
		Exists: found != nil,
		Packed: found.GetValue(),
		Write: func(ctx context.Context, packed []byte) error {
			return b.swap(ctx, key, found, clientv3.OpPut(key, string(packed)))
		},
		Remove: func(ctx context.Context) error { return b.swap(ctx, key, found, clientv3.OpDelete(key)) },
	}, err
}

func (b *backend) Workspaces(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, remote.CallLimit)
	defer cancel()
	var answer *clientv3.GetResponse
	err := b.call(ctx, func(ctx context.Context, c *etcd.Client) (err error) {
		answer, err = c.Get(ctx, b.settings.RecordKey(""), clientv3.WithPrefix(), clientv3.WithKeysOnly())
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list the records in %s: %w", b.Place(""), err)
	}
	var names []string
	for _, kv := range answer.Kvs {
		// Another configuration's prefix may lie under this one.
		if name := strings.TrimPrefix(string(kv.Key), b.settings.RecordKey("")); record.ValidateWorkspace(name) == nil {
			names = append(names, name)
		}
	}
	return names, nil
}

func tlsConfig(c record.Etcd) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CAFile != "" {
		roots, err := textfile.Read(c.CAFile)
		if err != nil {
			return nil, record.BadSetting("ca_file", "cannot be read: %v", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, record.BadSetting("ca_file", "%s holds no certificate in PEM", c.CAFile)
		}
	}
	if c.CertFile != "" {
		cert, certErr := textfile.Read(c.CertFile)
		key, keyErr := textfile.Read(c.KeyFile)
		pair, err := tls.X509KeyPair(cert, key)
		if err = cmp.Or(certErr, keyErr, err); err != nil {
			return nil, record.BadSetting("cert_file", "and key_file cannot be used: %v", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
