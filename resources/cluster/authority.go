package cluster

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/internal/transport"
)

func (n *instance) caPaths(s spec.Side) (cert, key string) {
	return path.Join(spec.PKIDir(n.layout, n.name), s.CAFile+".crt"), path.Join(n.dir(), s.CAFile+".key")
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

// adminLife is the validity of the certificate that a run makes for itself.
const adminLife = 24 * time.Hour

// accessTo adds a certificate for root to a running member's access. The certificate is never stored, and lets etcdform
// in whether auth is on or off. Without the private key of the CA that the member trusts, the member's own one serves.
func (o *observation) accessTo(ctx context.Context, n *instance) probe.Access {
	settings := n.member.CurrentSettings
	a := n.member.Access(ctx, settings)
	ca, _ := o.storedAuthority(spec.ClientSide)
	if given := o.tls().ClientCA; ca == nil || ca.ID() == given.ID() {
		ca = given
	}
	var trusted []byte
	if r := o.rotation; r != nil {
		ca, trusted = r.old[spec.ClientSide], r.bundle(spec.ClientSide, planner.UseNew)
		n.loaded = r.askLoaded(ctx, n, a)
		if n.loaded.acceptsNew || (r.phase > planner.TrustBoth && !n.loaded.rejectsNew) {
			ca = r.next[spec.ClientSide]
		}
	} else if ca != nil {
		trusted = ca.Cert
	}
	trustsFormer := n.former[spec.ClientSide].trustedFile != "" && slices.Contains(pki.IDs(a.CAs), ca.ID())
	if ca == nil || ca.Key == nil || n.member.Spec.Login.CertFile != "" || (!n.trustsIssuedCA(spec.Sides[spec.ClientSide]) && !trustsFormer) {
		return a
	}
	admin, err := ca.Issue(pki.Request{CommonName: "root", Validity: adminLife}, time.Now())
	if err != nil {
		// A CA that cannot sign is refused when the certificates are planned.
		return a
	}
	a.Client.TLS, n.issuer = probe.TLSConfig(trusted, nil, admin), ca
	if trustsFormer {
		// The other tool's certificate may have expired.
		a.Client.TLS = probe.TLSConfig(trusted, a.Cert, admin)
		if a.Peer.ClientPort != nil {
			a.Peer.ClientPort = new(a.Client)
		}
	}
	if settings.Bool("client_cert_auth") && !strings.HasPrefix(a.Client.URL, "http:") {
		a.Client.Username, a.Client.Password = "", ""
	}
	return a
}

// trustsIssuedCA is false for a member that runs without TLS, or with certificates of the operator's.
func (n *instance) trustsIssuedCA(s spec.Side) bool {
	return host.Within(n.member.CurrentSettings.Text(s.Prefix+"trusted_ca_file"), n.dir())
}

// holders are the instances whose CAs count. exists is true if those are the members of a cluster that has run before.
func (o *observation) holders() (holders []*instance, exists bool) {
	holders = o.where(func(n *instance) bool {
		awaitsCA := o.tls().AllowPlaintext != nil && n.member.Exists() && n.currentStage() == transport.Plain
		return n.member.HasData && (n.identity.InitialCluster == "" || n.member.State.Guarded) && !awaitsCA
	})
	exists = len(holders) > 0 && o.restoring == nil
	if !exists {
		holders = o.where(isReachable)
	}
	// An old image of a disk has the CAs from before a rotation.
	rotated := slices.DeleteFunc(slices.Clone(holders), func(n *instance) bool { return n.history.caGeneration() < o.history.caGeneration() })
	if len(rotated) > 0 {
		return rotated, exists
	}
	return holders, exists
}

// storedAuthority returns the most common CA on the hosts, with its private key if any host has that. A file that is
// damaged on one host is thus repaired from the others.
func (o *observation) storedAuthority(side int) (ca *pki.Authority, tied bool) {
	holders, _ := o.holders()
	cas, ids := make([]*pki.Authority, len(holders)), make([]string, len(holders))
	for i, n := range holders {
		cas[i], _ = pki.ParseAuthority(pki.Pair{Cert: n.stored[side].Cert})
		ids[i] = cas[i].ID()
	}
	id, tied := planner.MostCommonCA(ids)
	if id == "" {
		return nil, false
	}
	return o.withKey(cas[slices.Index(ids, id)], side), tied
}

// withKey adds a CA's private key, if any host has that.
func (o *observation) withKey(ca *pki.Authority, side int) *pki.Authority {
	var keys [][]byte
	if former := o.formerKeys[side].Authority; former.ID() == ca.ID() {
		keys = append(keys, former.Key)
	}
	for _, n := range o.where(func(n *instance) bool { return len(n.stored[side].Key) > 0 }) {
		keys = append(keys, n.stored[side].Key)
	}
	for _, key := range keys {
		if whole, err := pki.ParseAuthority(pki.Pair{Cert: ca.Cert, Key: key}); err == nil {
			return whole
		}
	}
	return ca
}

// chooseAuthorities decides once for an observation. In a rotation, it chooses the new CAs.
func (o *observation) chooseAuthorities(ctx context.Context) error {
	o.choosing.Do(func() {
		if o.unchosen = o.chooseGeneration(ctx); o.rotation != nil {
			o.authorities = o.rotation.next
			return
		}
		for side := 0; side < len(spec.Sides) && o.unchosen == nil; side++ {
			o.authorities[side], o.unchosen = o.chooseAuthority(side)
		}
	})
	return o.unchosen
}

// chooseAuthority returns the CA that the members are to have, or nil if etcdform issues no certificate for that side.
func (o *observation) chooseAuthority(side int) (*pki.Authority, error) {
	tls, s := o.tls(), spec.Sides[side]
	if !tls.Enabled || !slices.ContainsFunc(o.cluster.Spec.Members, func(m *spec.ClusterMember) bool { return !s.BroughtBy(m.Spec.Settings) }) {
		return nil, nil
	}
	given := o.givenAuthority(s)
	holders, exists := o.holders()
	stored, tied := o.storedAuthority(side)
	if given == nil && exists && stored != nil && stored.Key == nil && stored.ID() == tls.ClientCA.ID() {
		// Other tools have one CA for both sides.
		given = tls.ClientCA
	}
	for _, n := range holders {
		usable := stored != nil && (stored.Key != nil || stored.ID() == given.ID() || n.former[side].trustedFile == "")
		if !exists || usable {
			continue
		}
		if err := o.checkTransport(n, true); err != nil {
			return nil, err
		}
		if n.member.Exists() && !n.trustsIssuedCA(s) {
			return nil, change.Refuse("member %s has its own %s certificates, and etcdform does not have their CA's private key: "+
				"keep %scert_file and the rest, or name that CA and its key in tls", n.Label(), s.Name, s.Prefix)
		}
	}
	facts := planner.CAFacts{Exists: exists, Stored: stored.ID(), Given: given.ID(), Tied: tied, HasKey: stored != nil && stored.Key != nil}
	switch choice := facts.Choose(); {
	case choice == planner.UseGivenCA:
		return given, nil
	case choice == planner.UseStoredCA:
		return stored, nil
	case choice != planner.GenerateCA:
		return nil, o.refuseChoice(side, choice)
	case o.state.Exists() && o.unreachable(false) != nil:
		// That host may have a CA from a run that was killed.
		return nil, change.Unreachable.Errorf(change.Held, "%w\nThe move to https begins only when it can reach every member's host. "+
			"Bring that host back, or remove its member block", o.unreachable(false))
	}
	return o.cluster.generateAuthority(side)
}

// refuseChoice returns nil for a choice that names a CA.
func (o *observation) refuseChoice(side int, choice planner.CAChoice) error {
	switch s := spec.Sides[side]; choice {
	case planner.CAsDiffer:
		return change.Refuse("the members have different %s CAs in %s.crt, and no one of them is in the majority: "+
			"put the right one back", s.Name, s.CAFile)
	case planner.CAChanged:
		return change.Refuse("tls names another %s CA than the members trust: set tls back to the old CA. "+
			"To rotate to the new one, set ca_generation = %d, and apply", s.Name, o.history.caGeneration()+1)
	case planner.CAMissing:
		holders, _ := o.holders()
		cert, _ := holders[0].caPaths(s)
		return change.Refuse("no member that answers has the %s CA (%s), and a cluster that exists never gets a new one: "+
			"put the file back from a backup. "+
			"Only if no copy is left, run `"+hint.Save+"` and then `"+hint.Restore+"`, which makes a new CA", s.Name, cert)
	}
	return nil
}

// generateAuthority makes each CA once, so that all observations of a run agree.
func (c *Cluster) generateAuthority(side int) (_ *pki.Authority, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.generated[side] == nil {
		name := fmt.Sprintf("etcdform %s %s CA", c.Spec.Name, spec.Sides[side].Name)
		if generation := c.Spec.TLS.CAGeneration; generation > 1 {
			// Some clients look a CA up by its name alone.
			name += fmt.Sprint(" ", generation)
		}
		c.generated[side], err = pki.NewAuthority(name, time.Now())
	}
	return c.generated[side], err
}

// addLinks tells the planner how the members talk to their peers. etcd reads a certificate anew at each handshake, so a
// file that the plan rewrites counts with its new content.
func (o *observation) addLinks() {
	var bundles []byte
	current := make([]peerFiles, len(o.instances))
	for i, n := range o.instances {
		if n.reachable() && isRunning(n) {
			current[i] = peerFiles{n.access.PeerCert, n.access.PeerCAs}
			if cert := n.desired.coming[n.member.CurrentSettings.Text("peer_cert_file")]; cert != nil {
				current[i] = n.desired.peer
			}
		}
		bundles = slices.Concat(bundles, current[i].trusted, []byte("\n"), n.desired.peer.trusted, []byte("\n"))
	}
	link := func(peerURL string, files peerFiles) planner.Link {
		scheme, _, _ := strings.Cut(peerURL, ":")
		return planner.Link{Scheme: scheme, Issuers: pki.Issuers(files.cert, bundles), Trusted: pki.IDs(files.trusted)}
	}
	for i, n := range o.instances {
		state := &o.state.Instances[i]
		if state.Running {
			state.Link = link(n.peerURL(), current[i])
		}
		if state.Reachable && state.Declared {
			state.DesiredLink = link(state.PeerURL, n.desired.peer)
		}
	}
}

// peerFiles are a member's peer certificate and the CAs that it trusts, in PEM.
type peerFiles struct{ cert, trusted []byte }
