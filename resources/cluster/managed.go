package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/spec"
)

// A Client is a block whose certificates come from the cluster's client CA. A rotation or a revocation has to change those
// between two of its own steps, which is before the block's turn.
type Client struct {
	Address string
	// Follow returns the changes that give the client these credentials. It is nil if the run leaves the block out.
	Follow func(context.Context, pki.Credentials) ([]change.Change, error)

	// Generation, Host and CertFile are an etcd_certificate's. CertFile is empty if the file is another block's by now.
	Generation int
	Host       host.Host
	CertFile   string
}

// A clientPlan is what one client needs.
type clientPlan struct {
	address string
	changes []change.Change
	err     error
}

func (o *observation) planClients(ctx context.Context, clients []Client, credentials pki.Credentials) []clientPlan {
	credentials.Revoked = o.history.revoked()
	return parallel.Map(clients, func(c Client) clientPlan {
		p := clientPlan{address: c.Address, err: errors.New("the run leaves it out: apply without " + hint.Target)}
		if c.Follow != nil {
			p.changes, p.err = c.Follow(ctx, credentials)
		}
		return p
	})
}

func (p clientPlan) run(ctx context.Context) error {
	err := p.err
	for _, c := range p.changes {
		if err == nil {
			change.Report(ctx, change.Progress{Text: p.address + ": " + c.Summary})
			err = c.Do(ctx)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", p.address, err)
	}
	return nil
}

// Credentials returns what the cluster's clients are to have. Its CA is nil if etcdform issues none. With preview, they are
// those after the steps that the cluster has planned. For a new cluster, this run will install the CA.
func (c *Cluster) Credentials(ctx context.Context, preview bool) (pki.Credentials, error) {
	o, err := c.latest(ctx)
	if err == nil {
		err = o.chooseAuthorities(ctx)
	}
	if err != nil {
		return pki.Credentials{}, err
	}
	c.noting.Lock()
	defer c.noting.Unlock()
	if preview && o.forecast != nil {
		return o.credentials(*o.forecast), nil
	}
	return o.credentials(o.state), nil
}

// credentials takes the present state, or a later one.
func (o *observation) credentials(s planner.State) (c pki.Credentials) {
	switch r := o.rotation; {
	case r == nil:
		c.CA = cmp.Or(o.authorities[spec.ClientSide], o.tls().ClientCA)
		if c.CA != nil {
			c.Trusted = c.CA.Cert
		}
	case s.Rotation.Phase == planner.NoRotation && o.state.Rotation.Phase != planner.NoRotation:
		c = r.credentials(planner.DropOld)
	default:
		phase := max(r.phase, s.Rotation.Phase)
		c = r.credentials(phase)
		if phase == planner.TrustBoth && !s.AllTrustNew() {
			c.CA, c.Next = r.old[spec.ClientSide], c.CA
		}
	}
	c.Revoked = o.history.revoked()
	return c
}

// isOurs reports whether a certificate is from a client CA of the cluster.
func (o *observation) isOurs(cert []byte) bool {
	if r := o.rotation; r != nil {
		return r.old[spec.ClientSide].Signed(cert) || r.next[spec.ClientSide].Signed(cert)
	}
	return o.authorities[spec.ClientSide].Signed(cert) || o.tls().ClientCA.Signed(cert)
}
