package resources

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/preflight"
	"github.com/etcdform/etcdform/internal/spec"
)

// An Issuer is a cluster that signs its clients' certificates.
type Issuer interface {
	Availability() connect.Availability
	CheckExists() error
	// Credentials may have a CA that exists only in this run, until the cluster is created. With preview, they are
	// those after the cluster's planned steps.
	Credentials(ctx context.Context, preview bool) (pki.Credentials, error)
	// NoteIssued lets a block's certificates be revoked later.
	NoteIssued(ctx context.Context, block string, certs ...[]byte) error
}

// Certificate is an etcd_certificate block.
type Certificate struct {
	Address string
	Issuer  Issuer
	Request pki.Request
	Host    host.Host
	Files   spec.ClientFiles
	// Checkout is the directory of the configuration, if that is on Host.
	Checkout string
	// Owner is empty for the acting user.
	Owner   string
	Reload  Reload
	Removal CertificateRemoval

	pending atomic.Bool
	// planned is true after the first plan, which the engine makes before the cluster has taken any step.
	planned bool
	// followed are the changes that the cluster's steps have made, and that the block has yet to report as its own.
	followed []change.Change
}

// Pending reports whether a client cannot log in with the files until the planned changes are made.
func (c *Certificate) Pending() bool { return c.pending.Load() }

func (c *Certificate) Plan(ctx context.Context) (plan change.Plan) {
	c.pending.Store(false)
	preview := !c.planned
	c.planned = true
	if err := c.Issuer.CheckExists(); err != nil && c.Issuer.Availability() != connect.Starting {
		return plan.Fail(c.Address, err)
	}
	plan.Add(c.Address, "", c.followed...)
	c.followed = nil
	credentials, err := c.Issuer.Credentials(ctx, preview)
	if err != nil {
		// The cluster's own block has the cause.
		return plan.Fail(c.Address, change.Errorf(change.Skipped, "its cluster has no CA to sign with in this run"))
	}
	changes, notes, err := c.plan(ctx, credentials)
	if err != nil {
		return plan.Fail(c.Address, err)
	}
	plan.Add(c.Address, "", changes...)
	plan.Adopt(c.Address, notes...)
	return plan
}

// Follow returns the changes that give the client other credentials, as a part of one of its cluster's steps.
func (c *Certificate) Follow(ctx context.Context, credentials pki.Credentials) ([]change.Change, error) {
	changes, _, err := c.plan(ctx, credentials)
	for i, made := range changes {
		changes[i].Do = func(ctx context.Context) error {
			err := made.Do(ctx)
			if err == nil {
				made.Do = change.Nothing
				c.followed = append(c.followed, made)
			}
			return err
		}
	}
	return changes, err
}

func (c *Certificate) plan(ctx context.Context, credentials pki.Credentials) ([]change.Change, change.Notes, error) {
	units, err := c.Reload.observe(ctx)
	if err != nil {
		return nil, nil, err
	}
	changes, newContent, err := c.changes(ctx, credentials)
	if err != nil {
		return nil, nil, err
	}
	files := preflight.Written(changes)
	if len(changes) > 0 && changes[0].Kind == change.IssueCertificate {
		files = []string{c.Files.CA, c.Files.Cert, c.Files.Key}
	}
	if err := preflight.CheckWrites(ctx, c.Host, files); err != nil {
		return nil, nil, err
	}
	changes, notes := c.Reload.around(changes, newContent, units)
	return changes, notes, nil
}

// Destroy implements change.Resource.
func (c *Certificate) Destroy(ctx context.Context, deleteData bool) change.Plan {
	return c.Removal.Destroy(ctx, deleteData)
}

// changes also reports whether they write new content, and not only modes and owners.
func (c *Certificate) changes(ctx context.Context, credentials pki.Credentials) (_ []change.Change, newContent bool, err error) {
	owner, err := c.owner(ctx, c.Issuer.Availability() == connect.Starting)
	if err != nil {
		return nil, false, err
	}
	pair, trusted, err := c.read(ctx)
	if err != nil {
		return nil, false, err
	}
	ca := credentials.Signer(pair.Cert)
	// Early in a rotation, a certificate from an old CA that has no key is kept as it is.
	if ca == nil || (ca.Key == nil && (credentials.Next == nil || credentials.Due(pair, c.Request, time.Now()) != "")) {
		return nil, false, errors.New("the private key of the cluster's client CA was not found")
	}
	// A certificate that is only near its end still logs in.
	now, untilExpiry := time.Now(), c.Request
	untilExpiry.RenewBefore = 0
	c.pending.Store(len(trusted) == 0 || credentials.Due(pair, untilExpiry, now) != "")

	why := credentials.Due(pair, c.Request, now)
	if why == "" {
		changes, err := converge.All(ctx, c.Host, c.files(credentials.Trusted, pair, owner)...)
		return c.clearPendingFirst(changes), !bytes.Equal(trusted, credentials.Trusted), err
	}
	// Members trust the issuing CA itself, so a fault further up the chain does not keep this client out.
	if err := ca.Check(c.Request, now); err != nil && !pki.Tolerable(err) {
		return nil, false, change.Refuse("cannot issue the certificate: %v", err)
	}
	place := cmp.Or(c.Files.Directory(), c.Files.Cert)
	summary := fmt.Sprintf("issue a certificate for %s in %s", c.Request.CommonName, place)
	switch {
	case len(pair.Cert) > 0 && len(pair.Key) == 0:
		summary = fmt.Sprintf("renew the certificate in %s (%s is missing)", place, c.Files.Key)
	case len(pair.Cert) > 0:
		summary = fmt.Sprintf("renew the certificate in %s (%s)", place, why)
	case c.Request.CommonName == "":
		summary = "issue a certificate with no common name in " + place
	}
	issue := func(ctx context.Context) error { return c.issue(ctx, ca, credentials.Trusted, pair.Cert, owner) }
	// A saved plan has the same change in another checkout.
	subject := place
	if c.Checkout != "" && host.Within(place, c.Checkout) {
		subject = "." + strings.TrimPrefix(place, strings.TrimSuffix(c.Checkout, "/"))
	}
	return c.clearPendingFirst([]change.Change{{Kind: change.IssueCertificate, Subject: subject, Summary: summary, Do: issue}}), true, nil
}

func (c *Certificate) clearPendingFirst(changes []change.Change) []change.Change {
	return beforeFirst(changes, func(context.Context) error {
		c.pending.Store(false)
		return nil
	})
}

// beforeFirst makes a preparation part of the first change.
func beforeFirst(changes []change.Change, prepare func(context.Context) error) []change.Change {
	if len(changes) == 0 {
		return nil
	}
	changes = slices.Clone(changes)
	do := changes[0].Do
	changes[0].Do = func(ctx context.Context) error {
		if err := prepare(ctx); err != nil {
			return err
		}
		return do(ctx)
	}
	return changes
}

func (c *Certificate) owner(ctx context.Context, clusterStarting bool) (*converge.Account, error) {
	if c.Owner == "" {
		return nil, nil
	}
	owner, err := converge.LookUp(ctx, c.Host, c.Owner)
	// A cluster that this run starts may create the user.
	if err == nil && !owner.Exists() && !clusterStarting {
		return nil, fmt.Errorf("the owner %s is not a user of %s: create the user, or choose another", c.Owner, c.Host.Name())
	}
	return owner, err
}

// read returns nothing for a file that is absent.
func (c *Certificate) read(ctx context.Context) (pair pki.Pair, trusted []byte, err error) {
	var group errgroup.Group
	for file, content := range map[string]*[]byte{c.Files.Cert: &pair.Cert, c.Files.Key: &pair.Key, c.Files.CA: &trusted} {
		group.Go(func() (err error) {
			if *content, err = c.Host.ReadFile(ctx, file); host.UnlessAbsent(err) == nil {
				return nil
			}
			if info, statErr := c.Host.Stat(ctx, file); statErr == nil && !info.Mode.IsRegular() {
				// As a file, it refuses a directory, and replaces a link that leads nowhere.
				_, err = converge.File{Path: file}.Plan(ctx, c.Host)
			}
			return err
		})
	}
	err = group.Wait()
	return pair, trusted, err
}

// issue may be killed between the key and the certificate. They then do not
// match, which makes the next run issue again.
func (c *Certificate) issue(ctx context.Context, ca *pki.Authority, trusted, former []byte, owner *converge.Account) error {
	if err := c.Issuer.CheckExists(); err != nil {
		return err
	}
	pair, err := ca.Issue(c.Request, time.Now())
	if err != nil {
		return err
	}
	if err := c.Issuer.NoteIssued(ctx, c.Address, former, pair.Cert); err != nil {
		return err
	}
	return converge.Apply(ctx, c.Host, c.files(trusted, pair, owner)...)
}

func (c *Certificate) files(trusted []byte, pair pki.Pair, owner *converge.Account) []converge.Item {
	return []converge.Item{
		converge.File{Path: c.Files.CA, Content: trusted, Mode: 0o644, Owner: owner},
		converge.File{Path: c.Files.Key, Content: pair.Key, Mode: 0o600, Owner: owner},
		converge.File{Path: c.Files.Cert, Content: pair.Cert, Mode: 0o644, Owner: owner},
	}
}
