package etcd_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/record/recordtest"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// securedEtcd starts n members that demand a certificate and a login. The user of
// the config may use only its prefix; the client is root's.
func securedEtcd(t *testing.T, n int) ([]*rig.EtcdServer, record.Etcd, *clientv3.Client) {
	dir := t.TempDir()
	ca, err := pki.NewAuthority("test", time.Now())
	recordtest.OK(t, err)
	pair, err := ca.Issue(pki.Request{CommonName: "nobody", SANs: []string{"127.0.0.1"}, Validity: time.Hour}, time.Now())
	recordtest.OK(t, err)
	c := record.Etcd{
		Prefix: "/team/", Username: "team", Password: "quince-51c2",
		CAFile:   recordtest.Write(t, dir, "ca.crt", ca.Cert),
		CertFile: recordtest.Write(t, dir, "crt", pair.Cert), KeyFile: recordtest.Write(t, dir, "key", pair.Key),
	}
	cert, err := tls.X509KeyPair(pair.Cert, pair.Key)
	recordtest.OK(t, err)
	secure := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{cert}}
	secure.RootCAs.AppendCertsFromPEM(ca.Cert)
	servers := rig.StartEtcd(t, n, secure,
		"--cert-file", c.CertFile, "--key-file", c.KeyFile, "--trusted-ca-file", c.CAFile, "--client-cert-auth", "--bcrypt-cost=4")
	for _, s := range servers {
		c.Endpoints = append(c.Endpoints, s.URL)
	}

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	done := func(_ any, err error) { recordtest.OK(t, err) }
	anyone := rig.NewEtcdClient(t, nil, clientv3.Config{Endpoints: c.Endpoints[:1], TLS: secure})
	done(anyone.UserAdd(ctx, "root", "root"))
	done(anyone.UserGrantRole(ctx, "root", "root"))
	done(anyone.RoleAdd(ctx, "team"))
	done(anyone.RoleGrantPermission(ctx, "team", c.Prefix, clientv3.GetPrefixRangeEnd(c.Prefix), clientv3.PermissionType(clientv3.PermReadWrite)))
	done(anyone.UserAdd(ctx, c.Username, c.Password))
	done(anyone.UserGrantRole(ctx, c.Username, "team"))
	done(anyone.AuthEnable(ctx))
	return servers, c, rig.NewEtcdClient(t, nil, clientv3.Config{
		Endpoints: c.Endpoints[:1], TLS: secure, Username: "root", Password: "root",
	})
}

func openEtcd(t *testing.T, c record.Etcd) record.Backend { return recordtest.Config{Etcd: &c}.Open(t) }

func TestEtcd(t *testing.T) {
	t.Parallel()
	_, base, root := securedEtcd(t, 1)
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	recordtest.Run(t, func(t *testing.T) recordtest.Subject {
		c := base
		c.Prefix += rand.Text()
		return recordtest.Subject{
			Config: recordtest.Config{Etcd: &c},
			Plant: func(workspace string, stored []byte) {
				_, err := root.Put(ctx, c.Prefix+"/records/"+workspace, string(stored))
				recordtest.OK(t, err)
			},
			Stored: func(workspace string) []byte {
				found, err := root.Get(ctx, c.Prefix+"/records/"+workspace)
				recordtest.OK(t, err)
				return found.Kvs[0].Value
			},
		}
	})

	t.Run("refusals", func(t *testing.T) {
		for reason, spoil := range map[string]func(*record.Etcd){
			"authentication failed": func(c *record.Etcd) { c.Password = "wrong" },
			"permission denied":     func(c *record.Etcd) { c.Prefix = "/elsewhere" },
			"x509":                  func(c *record.Etcd) { c.CAFile = "" },
		} {
			c := base
			spoil(&c)
			_, err := openEtcd(t, c).Get(ctx, "default")
			recordtest.Says(t, err, reason)
		}
	})

	t.Run("a client certificate is asked for", func(t *testing.T) {
		c := base
		c.CertFile, c.KeyFile = "", ""
		_, err := openEtcd(t, c).Get(ctx, "default")
		advice.Words("set cert_file and key_file in the backend block").In(t, fmt.Sprint(err))
		c.CertFile, c.KeyFile = base.CertFile, base.KeyFile
		_, err = openEtcd(t, c).Get(ctx, "default")
		recordtest.OK(t, err)
	})

	t.Run("without a lock the serial still admits one writer", func(t *testing.T) {
		c := base
		c.NoLock = true
		results := make(chan error)
		for range 5 {
			b, r := openEtcd(t, c), recordtest.Sample(0)
			recordtest.Lock(t, b, "default")
			r.Files = []string{rand.Text()}
			go func() { results <- b.Put(ctx, "default", r) }()
		}
		written := 0
		for range 5 {
			if err := <-results; err == nil {
				written++
			} else if !errors.Is(err, record.ErrStale) {
				t.Error(err)
			}
		}
		if written != 1 {
			t.Errorf("%d writes succeeded", written)
		}
	})
}

func TestEtcdThatIsNotThere(t *testing.T) {
	t.Parallel()
	var c record.Etcd
	for _, port := range rig.FreePorts(t, 2) {
		c.Endpoints = append(c.Endpoints, fmt.Sprint("http://127.0.0.1:", port))
	}
	_, err := openEtcd(t, c).Get(t.Context(), "default")
	recordtest.Says(t, err, "no endpoint accepts a connection")
}

func TestEtcdLockAndOutages(t *testing.T) {
	t.Parallel()
	servers, c, _ := securedEtcd(t, 3)
	b := openEtcd(t, c)
	held := recordtest.Lock(t, b, "default")
	for serial, s := range servers {
		s.Kill()
		recordtest.OK(t, b.Put(held, "default", recordtest.Sample(uint64(serial))))
		s.Start(t)
		alone := c
		alone.Endpoints = []string{s.URL}
		restarted := openEtcd(t, alone)
		rig.Eventually(t, time.Minute, "the member to come back", func() error {
			_, err := restarted.Get(t.Context(), "default")
			return err
		})
		recordtest.LockedBy(t, restarted, held.Holder)
	}
	// Every member has restarted, and the holder has come round to the first again.
	servers[0].Kill()
	held.Lasts(t, recordtest.BeyondTTL)
	servers[1].Kill()
	held.IsLost(t)
}
