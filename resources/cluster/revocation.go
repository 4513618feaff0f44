package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
)

// A revocation is what the files revoke, and the members do not know as revoked yet.
type revocation struct {
	// clients are the blocks that have such certificates.
	clients []Client
	// adds is the part of the history that revokes the certificates.
	adds history
}

// pruned is above every generation.
const pruned = math.MaxInt

// findRevocation reads a client's file only when its generation has been raised, or its block is pruned.
func (o *observation) findRevocation(ctx context.Context) error {
	var due []Client
	for _, c := range o.cluster.Clients {
		switch known := max(1, o.history.Generations[c.Address]); {
		case c.Generation == 0 || c.Follow == nil:
		case c.Generation < known:
			return change.Refuse("generation is %d in %s, whose certificates before generation %d have been revoked. "+
				"Use the newer files, or set generation = %[3]d", c.Generation, c.Address, known)
		case c.Generation > known:
			due = append(due, c)
		}
	}
	for _, c := range o.cluster.Pruned {
		c.Generation = pruned
		due = append(due, c)
	}
	if !o.state.Exists() || !o.tls().Enabled {
		return nil
	}
	type reading struct {
		cert []byte
		err  error
	}
	readings := parallel.Map(due, func(c Client) (r reading) {
		if c.CertFile != "" {
			r.cert, r.err = c.Host.ReadFile(ctx, c.CertFile)
		}
		return r
	})
	for i, r := range readings {
		if err := o.addRevocation(due[i], r.cert, host.UnlessAbsent(r.err)); err != nil {
			return err
		}
	}
	o.state.Revocation = planner.Revocation{Pending: len(o.revocation.clients) > 0, First: len(o.history.revoked()) == 0}
	return nil
}

// addRevocation takes a block's present certificate, or why that cannot be read.
func (o *observation) addRevocation(c Client, cert []byte, unread error) error {
	h := o.history
	if o.isOurs(cert) {
		h = h.withIssued(c.Address, cert)
	}
	serials := h.validBelow(c.Address, c.Generation)
	if len(serials) == 0 {
		if unread != nil && !h.knows(c.Address) {
			o.notes.Addf(change.Warning, "the certificate of %s is not revoked, since only its file has its serial number, and that cannot be read. "+
				"If that host is lost, raise ca_generation", c.Address)
		}
		return nil
	}
	if err := o.checkRevocable(); err != nil && c.Generation == pruned {
		o.notes.Addf(change.Warning, "the certificate of %s stays valid: %v", c.Address, err)
		return nil
	} else if err != nil {
		return err
	}
	adds := history{Certificates: map[string]issued{}}
	for _, serial := range serials {
		entry := h.Certificates[serial]
		entry.Revoked = true
		adds.Certificates[serial] = entry
	}
	if c.Generation != pruned {
		adds.Generations = map[string]int{c.Address: c.Generation}
	}
	o.revocation = revocation{append(o.revocation.clients, c), o.revocation.adds.with(adds)}
	return nil
}

// checkRevocable refuses members that would not read etcdform's list.
func (o *observation) checkRevocable() error {
	for _, m := range o.cluster.Spec.Members {
		if m.Spec.ConfigFile != "" || m.Spec.Settings.Has("client_crl_file") {
			return change.Refuse("member %s cannot have etcdform's list of revoked certificates, since etcd takes only one list, and none from a "+
				"configuration file: remove config_file and client_crl_file", m.Spec.Name)
		}
	}
	return nil
}

func (n *instance) revocationListPath() string {
	return path.Join(spec.PKIDir(n.member.Facts.Layout, n.name), "client.crl")
}

// revocationList is the file that etcd reads at each handshake. Without it, a member that has the setting lets no client in.
func (o *observation) revocationList(n *instance) (converge.File, error) {
	serials := o.history.revoked()
	list, err := o.authorities[spec.ClientSide].RevocationList(serials, time.Now())
	return converge.File{Path: n.revocationListPath(), Content: list, Mode: 0o644, Equivalent: func(current, _ []byte) bool {
		listed, ok := pki.RevokedBy(current)
		return ok && slices.Equal(listed, serials)
	}}, err
}

// planRevocationList adds the list to a member's desired state, once the cluster has one.
func (o *observation) planRevocationList(ctx context.Context, n *instance) ([]change.Change, error) {
	if !o.tls().Enabled || len(o.history.revoked()) == 0 {
		return nil, nil
	} else if err := o.checkRevocable(); err != nil {
		return nil, err
	}
	list, err := o.revocationList(n)
	if err != nil {
		return nil, err
	}
	n.desired.settings, n.desired.coming[list.Path] = n.desired.settings.With("client_crl_file", list.Path), list.Content
	return list.Plan(ctx, n.site)
}

// revoke gives the clients their new certificates first, so that those keep working. One that cannot get it is shut out
// all the same: its host may be the one that was lost.
func (o *observation) revoke(ctx context.Context) error {
	renewed := slices.DeleteFunc(slices.Clone(o.revocation.clients), func(c Client) bool { return c.Generation == pruned })
	for _, p := range o.planClients(ctx, renewed, o.credentials(o.state)) {
		// The block's own turn reports the failure.
		if err := p.run(ctx); ctx.Err() != nil {
			return err
		}
	}
	change.Report(ctx, change.Progress{Text: "noting the revoked certificates"})
	if err := o.storeHistory(ctx, o.history.with(o.revocation.adds)); err != nil {
		return err
	}
	o.revocation.clients = nil
	return site.ForEach(o.where(isDeclared), func(n *instance) error {
		list, err := o.revocationList(n)
		if err != nil {
			return err
		}
		change.Report(ctx, change.Progress{Text: "writing the list of " + n.name})
		return converge.Apply(ctx, n.site, list)
	})
}

func (r revocation) blocks() string {
	var addresses []string
	for _, c := range r.clients {
		addresses = append(addresses, c.Address)
	}
	return strings.Join(addresses, ", ")
}

// CheckRevoked keeps the files and the record of a pruned etcd_certificate until its certificates have been revoked.
func (c *Cluster) CheckRevoked(address string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.Spec.TLS.Enabled {
		return nil
	}
	o := c.last
	unknown := o == nil || o.forecast == nil || (o.unreachable(false) != nil && !o.state.Exists())
	if unknown || slices.ContainsFunc(o.revocation.clients, func(c Client) bool { return c.Address == address }) {
		return change.Errorf(change.Skipped, "cluster %s may have to revoke it first, and has failed", c.Spec.Name)
	}
	return nil
}

// warnOfOpenConnections is for a revocation that restarts no member.
func (o *observation) warnOfOpenConnections() (notes change.Notes) {
	if r := o.state.Revocation; r.Pending && !r.First {
		notes.Addf(change.Remark, "connections that are open outlast a revocation. To end them, run `"+hint.RestartAll+"` afterwards")
	}
	return notes
}

// checkRefused presents a revoked serial number to each member that runs with the list. Some releases of etcd skip the list
// on a port that serves only gRPC.
func (o *observation) checkRefused(ctx context.Context) error {
	serials := o.history.revoked()
	if len(serials) == 0 {
		return nil
	}
	secure := o.where(func(n *instance) bool { return isDeclared(n) && n.serves() && isSecure(n.access.Client.URL) })
	return site.ForEach(secure, func(n *instance) error { return n.checkRefuses(ctx, serials) })
}

func (n *instance) checkRefuses(ctx context.Context, serials []string) error {
	list, err := n.site.ReadFile(ctx, n.revocationListPath())
	if host.UnlessAbsent(err) != nil {
		return err
	}
	if listed, _ := pki.RevokedBy(list); !slices.Equal(listed, serials) || !n.member.CurrentSettings.Has("client_crl_file") {
		return errors.New("it still accepts revoked certificates, since it lacks the list: run `" + hint.Apply + "`")
	}
	if n.issuer == nil {
		return nil
	}
	trial, err := n.issuer.Issue(pki.Request{CommonName: "revoked", Validity: time.Minute, Serial: serials[0]}, time.Now())
	cert, pairErr := tls.X509KeyPair(trial.Cert, trial.Key)
	if err := errors.Join(err, pairErr); err != nil {
		return fmt.Errorf("issue a certificate on trial: %w", err)
	}
	if n.access.Client.Try(ctx, cert) == etcd.Accepted {
		return errors.New("it accepts revoked certificates although it has the list, as some releases of etcd do with listen_client_http_urls")
	}
	return nil
}
