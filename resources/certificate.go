package resources

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/pki"
)

const (
	caFileName   = "ca.crt"
	certFileName = "client.crt"
	keyFileName  = "client.key"
)

// An Issuer is a cluster that signs its clients' certificates.
type Issuer interface {
	Availability() connect.Availability
	CheckExists() error
	// ClientAuthority may return a CA that exists only in this run, until the
	// cluster is created.
	ClientAuthority(ctx context.Context) (*pki.Authority, error)
}

// Certificate is an etcd_certificate block.
type Certificate struct {
	// Spared are other blocks' directories, whose files a removal must not take.
	Spared []string

	Address   string
	Issuer    Issuer
	Request   pki.Request
	Host      host.Host
	Directory string
	// Owner is empty for the acting user.
	Owner string
}

func (c *Certificate) Plan(ctx context.Context) (plan change.Plan) {
	changes, err := c.changes(ctx)
	if err != nil {
		plan.Fail(c.Address, err)
	}
	plan.Add(c.Address, "", changes...)
	return plan
}

func (c *Certificate) changes(ctx context.Context) ([]change.Change, error) {
	coming := c.Issuer.Availability() == connect.Starting
	if err := c.Issuer.CheckExists(); err != nil && !coming {
		return nil, err
	}
	owner, err := c.owner(ctx, coming)
	if err != nil {
		return nil, err
	}
	ca, err := c.Issuer.ClientAuthority(ctx)
	if err != nil {
		return nil, err
	}
	pair, err := c.read(ctx)
	if err != nil {
		return nil, err
	}
	why := ca.Due(pair, c.Request, time.Now())
	if why == "" {
		return converge.All(ctx, c.Host, c.files(ca, pair, owner)...)
	}
	summary := fmt.Sprintf("issue a certificate for %s in %s", c.Request.CommonName, c.Directory)
	if len(pair.Cert) > 0 {
		summary = fmt.Sprintf("renew the certificate in %s (%s)", c.Directory, why)
	}
	issue := func(ctx context.Context) error { return c.issue(ctx, owner) }
	return []change.Change{{Kind: change.IssueCertificate, Subject: c.Directory, Summary: summary, Do: issue}}, nil
}

func (c *Certificate) owner(ctx context.Context, coming bool) (*converge.Account, error) {
	if c.Owner == "" {
		return nil, nil
	}
	owner, err := converge.LookUp(ctx, c.Host, c.Owner)
	// A cluster that is coming may bring the user with it.
	if err == nil && !owner.Exists() && !coming {
		return nil, fmt.Errorf("the owner %s is not a user of %s: create the user, or choose another", c.Owner, c.Host.Name())
	}
	return owner, err
}

func (c *Certificate) read(ctx context.Context) (pair pki.Pair, err error) {
	if pair.Cert, err = c.Host.ReadFile(ctx, path.Join(c.Directory, certFileName)); err == nil {
		pair.Key, err = c.Host.ReadFile(ctx, path.Join(c.Directory, keyFileName))
	}
	return pair, host.UnlessAbsent(err)
}

// issue may be killed between the key and the certificate. They then do not
// match, which makes the next run issue again.
func (c *Certificate) issue(ctx context.Context, owner *converge.Account) error {
	if err := c.Issuer.CheckExists(); err != nil {
		return err
	}
	ca, err := c.Issuer.ClientAuthority(ctx)
	if err != nil {
		return err
	}
	pair, err := ca.Issue(c.Request, time.Now())
	if err != nil {
		return err
	}
	return converge.Apply(ctx, c.Host, c.files(ca, pair, owner)...)
}

func (c *Certificate) files(ca *pki.Authority, pair pki.Pair, owner *converge.Account) []converge.Item {
	return []converge.Item{
		converge.File{Path: path.Join(c.Directory, caFileName), Content: ca.Cert, Mode: 0o644, Owner: owner},
		converge.File{Path: path.Join(c.Directory, keyFileName), Content: pair.Key, Mode: 0o600, Owner: owner},
		converge.File{Path: path.Join(c.Directory, certFileName), Content: pair.Cert, Mode: 0o644, Owner: owner},
	}
}

// Destroy implements change.Resource. The directory may not be ours, and stays.
func (c *Certificate) Destroy(ctx context.Context, _ bool) (plan change.Plan) {
	// Links give one directory many names, but no two blocks have the same key.
	key, _ := c.Host.ReadFile(ctx, path.Join(c.Directory, keyFileName))
	for _, dir := range c.Spared {
		if other, _ := c.Host.ReadFile(ctx, path.Join(dir, keyFileName)); len(key) > 0 && bytes.Equal(key, other) {
			plan.Notef(c.Address, change.Remark, "its files stay, since they are those in %s", dir)
			return plan
		}
	}
	for _, name := range []string{keyFileName, certFileName, caFileName} {
		file := path.Join(c.Directory, name)
		if info, err := c.Host.Stat(ctx, file); err == nil && info.Mode.IsDir() {
			continue
		}
		removal, err := converge.Absent(ctx, c.Host, file)
		if err != nil {
			plan.Fail(c.Address, err)
			break
		}
		plan.Add(c.Address, "", removal...)
	}
	return plan
}
