package cluster

import (
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/spec"
)

func (n *instance) caPaths(s spec.Side) (cert, key string) {
	return path.Join(spec.PKIDir(n.member.Facts.Layout, n.name), s.CAFile+".crt"), path.Join(n.dir(), s.CAFile+".key")
}

func (n *instance) readAuthorities(ctx context.Context) error {
	var group errgroup.Group
	for i, s := range spec.Sides {
		cert, key := n.caPaths(s)
		n.readInto(ctx, &group, cert, &n.stored[i].Cert)
		n.readInto(ctx, &group, key, &n.stored[i].Key)
	}
	return group.Wait()
}

func (n *instance) readInto(ctx context.Context, group *errgroup.Group, file string, content *[]byte) {
	group.Go(func() (err error) {
		*content, err = n.site.ReadFile(ctx, file)
		return host.UnlessAbsent(err)
	})
}

// settleAuthorities finds the cluster's CAs. It makes new ones only where no
// member has ever served.
func (o *observation) settleAuthorities() (err error) {
	for i, s := range spec.Sides {
		needed := slices.ContainsFunc(o.cluster.Spec.Members, func(m *spec.ClusterMember) bool { return !s.BroughtBy(m.Spec.Settings) })
		if o.cluster.Spec.TLS.Enabled && needed {
			if o.authorities[i], err = o.settleAuthority(i); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *observation) settleAuthority(i int) (*pki.Authority, error) {
	s, given := spec.Sides[i], [...]*pki.Authority{o.cluster.Spec.TLS.ClientCA, o.cluster.Spec.TLS.PeerCA}[i]
	holders := o.where(func(n *instance) bool {
		return n.member.HasData && (n.identity.Founders == "" || n.member.State.Guarded)
	})
	exists := len(holders) > 0 && o.restoring == nil
	if !exists {
		holders = o.where(isReachable)
	}
	found, err := o.storedAuthority(i, holders, exists)
	switch {
	case err != nil:
		return nil, err
	case given != nil && exists && found != nil && !found.Same(given):
		return nil, change.Refuse("tls names another %s CA than the members trust, and etcdform cannot yet change the CA of a live cluster: set tls back to the old CA", s.Name)
	case given != nil && (found != nil || !exists):
		return given, nil
	case found != nil && (found.Key != nil || exists):
		return found, nil
	case exists:
		for _, n := range holders {
			if err := o.checkTLSStays(n, true); err != nil {
				return nil, err
			}
			if trusted := n.member.CurrentSettings.Text(s.Prefix + "trusted_ca_file"); n.member.Exists() && !host.Within(trusted, n.dir()) {
				return nil, change.Refuse("member %s has its own %s certificates, and etcdform cannot yet change the CA of a live cluster: keep %scert_file and the rest", n.Label(), s.Name, s.Prefix)
			}
		}
		if given != nil {
			return given, nil
		}
		cert, _ := holders[0].caPaths(s)
		return nil, change.Refuse("no member that answers has the %s CA (%s), and a cluster that exists never gets a new one: put the file back from a backup. "+
			"Only if no copy is left, run `etcdform snapshot save` and then `etcdform snapshot restore`, which makes a new CA", s.Name, cert)
	}
	o.cluster.mu.Lock()
	defer o.cluster.mu.Unlock()
	if o.cluster.generated[i] == nil {
		o.cluster.generated[i], err = pki.NewAuthority(fmt.Sprintf("etcdform %s %s CA", o.cluster.Spec.Name, s.Name), time.Now())
	}
	return o.cluster.generated[i], err
}

// storedAuthority returns the CA that most of the nodes have, with its key if any
// host has that. A file that is damaged on one host is thus repaired from the others.
func (o *observation) storedAuthority(i int, instances []*instance, exists bool) (*pki.Authority, error) {
	var best *pki.Authority
	most, tied := 0, false
	for _, n := range instances {
		ca, err := pki.ParseAuthority(pki.Pair{Cert: n.stored[i].Cert})
		if err != nil || (best != nil && best.Same(ca)) {
			continue
		}
		votes := len(slices.DeleteFunc(slices.Clone(instances), func(other *instance) bool { return string(other.stored[i].Cert) != string(ca.Cert) }))
		if tied = votes == most || (tied && votes < most); votes > most {
			best, most = ca, votes
		}
	}
	if tied && exists {
		return nil, change.Refuse("the members have different %s CAs in %s.crt, and no one of them is in the majority: put the right one back", spec.Sides[i].Name, spec.Sides[i].CAFile)
	}
	for _, n := range o.where(isReachable) {
		if key := n.stored[i].Key; best != nil && len(key) > 0 {
			if whole, err := pki.ParseAuthority(pki.Pair{Cert: best.Cert, Key: key}); err == nil {
				return whole, nil
			}
		}
	}
	return best, nil
}

// adminLife is that of the certificate that a run makes for itself.
const adminLife = 24 * time.Hour

// accessTo adds a certificate for root to a member's access. It is never stored,
// and lets etcdform in whether auth is on or off.
func (o *observation) accessTo(ctx context.Context, n *instance, settings flags.Settings) (probe.Access, error) {
	a := n.member.Access(ctx, settings)
	ca := o.authorities[spec.ClientSide]
	if ca == nil || ca.Key == nil || n.member.Spec.Login.CertFile != "" || spec.Sides[spec.ClientSide].BroughtBy(n.member.Spec.Settings) && n.declared != nil {
		return a, nil
	}
	admin, err := ca.Issue(pki.Request{CommonName: "root", Validity: adminLife}, time.Now())
	if err != nil {
		return a, change.Refuse("cannot issue a certificate: %v", err)
	}
	a.Client.TLS = probe.TLSConfig(ca.Cert, nil, admin)
	if settings.Bool("client_cert_auth") {
		a.Client.Username, a.Client.Password = "", ""
	}
	return a, nil
}
