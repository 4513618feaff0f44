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
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/pki"
)

// TLS is the tls block.
type TLS struct {
	Enabled               bool
	Validity, RenewBefore time.Duration
	ExtraSANs             []string
	// ClientCA and PeerCA are the operator's, whose keys never reach a host. Nil
	// means a generated one.
	ClientCA, PeerCA *pki.Authority
}

// side is one of a member's two ports. Each has a CA of its own, so that a
// client's certificate cannot open the peer port.
type side struct {
	name string
	// prefix starts the names of its settings; ca and leaf name its files.
	prefix, ca, leaf string
}

const clientSide = 0

var sides = [...]side{
	{name: "client", prefix: "", ca: "ca", leaf: "server"},
	{name: "peer", prefix: "peer_", ca: "peer-ca", leaf: "peer"},
}

// broughtBy reports whether a member has a ready-made certificate for this side.
func (s side) broughtBy(settings flags.Settings) bool { return settings.Has(s.prefix + "cert_file") }

// pkiDir holds what etcd reads. The CAs' keys are outside it.
func pkiDir(l host.Layout, name string) string { return path.Join(l.Member(name), "pki") }

func (n *node) caPaths(s side) (cert, key string) {
	return path.Join(pkiDir(n.Facts.Layout, n.name), s.ca+".crt"), path.Join(n.dir(), s.ca+".key")
}

func (n *node) readAuthorities(ctx context.Context) error {
	var group errgroup.Group
	for i, s := range sides {
		cert, key := n.caPaths(s)
		n.readInto(ctx, &group, cert, &n.stored[i].Cert)
		n.readInto(ctx, &group, key, &n.stored[i].Key)
	}
	return group.Wait()
}

func (n *node) readInto(ctx context.Context, group *errgroup.Group, file string, content *[]byte) {
	group.Go(func() (err error) {
		*content, err = n.site.ReadFile(ctx, file)
		return host.UnlessAbsent(err)
	})
}

// settleAuthorities finds the cluster's CAs. It makes new ones only where no
// member has ever served.
func (o *observation) settleAuthorities() (err error) {
	for i, s := range sides {
		needed := slices.ContainsFunc(o.Members, func(m *Member) bool { return !s.broughtBy(m.Spec.Settings) })
		if o.TLS.Enabled && needed {
			if o.authorities[i], err = o.settleAuthority(i); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *observation) settleAuthority(i int) (*pki.Authority, error) {
	s, given := sides[i], [...]*pki.Authority{o.TLS.ClientCA, o.TLS.PeerCA}[i]
	holders := o.where(func(n *node) bool { return n.HasData && (n.identity.Founders == "" || n.State.Guarded) })
	exists := len(holders) > 0 && o.restoring == nil
	if !exists {
		holders = o.where(isSeen)
	}
	found, err := o.storedAuthority(i, holders, exists)
	switch {
	case err != nil:
		return nil, err
	case given != nil && exists && found != nil && !found.Same(given):
		return nil, change.Refuse("tls names another %s CA than the members trust, and etcdform cannot yet change the CA of a live cluster: set tls back to the old CA", s.name)
	case given != nil && (found != nil || !exists):
		return given, nil
	case found != nil && (found.Key != nil || exists):
		return found, nil
	case exists:
		for _, n := range holders {
			if err := o.checkTLSStays(n, true); err != nil {
				return nil, err
			}
			if trusted := n.Actual.Text(s.prefix + "trusted_ca_file"); n.Exists() && !host.Within(trusted, n.dir()) {
				return nil, change.Refuse("member %s has its own %s certificates, and etcdform cannot yet change the CA of a live cluster: keep %scert_file and the rest", n.label(), s.name, s.prefix)
			}
		}
		if given != nil {
			return given, nil
		}
		cert, _ := holders[0].caPaths(s)
		return nil, change.Refuse("no member that answers has the %s CA (%s), and a cluster that exists never gets a new one: put the file back from a backup. "+
			"Only if no copy is left, run `etcdform snapshot save` and then `etcdform snapshot restore`, which makes a new CA", s.name, cert)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.generated[i] == nil {
		o.generated[i], err = pki.NewAuthority(fmt.Sprintf("etcdform %s %s CA", o.Name, s.name), time.Now())
	}
	return o.generated[i], err
}

// storedAuthority returns the CA that most of the nodes have, with its key if any
// host has that. A file that is damaged on one host is thus repaired from the others.
func (o *observation) storedAuthority(i int, nodes []*node, exists bool) (*pki.Authority, error) {
	var best *pki.Authority
	most, tied := 0, false
	for _, n := range nodes {
		ca, err := pki.ParseAuthority(pki.Pair{Cert: n.stored[i].Cert})
		if err != nil || (best != nil && best.Same(ca)) {
			continue
		}
		votes := len(slices.DeleteFunc(slices.Clone(nodes), func(other *node) bool { return string(other.stored[i].Cert) != string(ca.Cert) }))
		if tied = votes == most || (tied && votes < most); votes > most {
			best, most = ca, votes
		}
	}
	if tied && exists {
		return nil, change.Refuse("the members have different %s CAs in %s.crt, and no one of them is in the majority: put the right one back", sides[i].name, sides[i].ca)
	}
	for _, n := range o.where(isSeen) {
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
func (o *observation) accessTo(ctx context.Context, n *node, settings flags.Settings) (member.Access, error) {
	a := n.Access(ctx, settings)
	ca := o.authorities[clientSide]
	if ca == nil || ca.Key == nil || n.Login.CertFile != "" || sides[clientSide].broughtBy(n.Settings) && n.wanted != nil {
		return a, nil
	}
	admin, err := ca.Issue(pki.Request{CommonName: "root", Validity: adminLife}, time.Now())
	if err != nil {
		return a, change.Refuse("cannot issue a certificate: %v", err)
	}
	a.Client.TLS = member.ProbeTLS(ca.Cert, nil, admin)
	if settings.Bool("client_cert_auth") {
		a.Client.Username, a.Client.Password = "", ""
	}
	return a, nil
}
