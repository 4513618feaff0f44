package cluster

import (
	"bytes"
	"cmp"
	"context"
	"path"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/foreign"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/mounts"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/spec"
)

// givenAuthority is the CA that the files name for a side, or nil.
func (o *observation) givenAuthority(s spec.Side) *pki.Authority {
	if s == spec.Sides[spec.ClientSide] {
		return o.tls().ClientCA
	}
	return o.tls().PeerCA
}

// readFormerAuthorities is for a member that runs on another tool's certificates, and is to get etcdform's. Until the
// member has a copy, its CA is the one in the file that it trusts.
func (n *instance) readFormerAuthorities(ctx context.Context) error {
	if n.declared == nil || !n.member.HasData || !n.member.Exists() {
		return nil
	}
	current := n.member.CurrentSettings
	for i, s := range spec.Sides {
		from := s
		if i == spec.ClientSide && !s.BroughtBy(current) && n.member.Spec.Adopt != "" {
			// Clients use plain HTTP, so any CA will do for them.
			from = spec.Sides[spec.PeerSide]
		}
		trusted := current.Text(from.Prefix + "trusted_ca_file")
		if trusted == "" || n.trustsIssuedCA(s) || s.BroughtBy(n.member.Spec.Settings) {
			continue
		}
		var cert, bundle []byte
		var err error
		if cert, err = n.site.ReadFile(ctx, current.Text(from.Prefix+"cert_file")); err == nil {
			bundle, err = n.site.ReadFile(ctx, trusted)
		}
		if host.UnlessAbsent(err) != nil {
			return err
		}
		n.former[i] = formerCertificate{cert, trusted}
		if ca := pki.IssuerIn(bundle, cert); ca != nil && len(n.stored[i].Cert) == 0 {
			n.stored[i].Cert = ca.Cert
		}
	}
	return nil
}

// A formerCertificate is the one that another tool gave a member for one side.
type formerCertificate struct {
	cert        []byte
	trustedFile string
}

// findFormerKeys searches every host for the keys of the CAs that the members are yet to get a copy of.
func (o *observation) findFormerKeys(ctx context.Context) {
	for side, s := range spec.Sides {
		holders := o.where(func(n *instance) bool { return n.former[side].trustedFile != "" })
		if o.cluster.Spec.Adopt == "" || len(holders) == 0 || o.givenAuthority(s) != nil {
			continue
		}
		ca, _ := o.storedAuthority(side)
		if ca == nil || ca.Key != nil {
			continue
		}
		var hosts []host.Host
		for _, on := range o.cluster.Sites {
			if o.cluster.HostError(on) == nil && !slices.ContainsFunc(o.instances, func(n *instance) bool { return n.site == on && !n.reachable() }) {
				hosts = append(hosts, on)
			}
		}
		var trusted []string
		for _, n := range holders {
			trusted = append(trusted, n.former[side].trustedFile)
		}
		o.formerKeys[side] = foreign.FindKey(ctx, hosts, ca, trusted...)
	}
}

// usesRSA reports whether a member's next certificate needs an RSA key. It keeps the type that the cluster has, since
// cipher suites, the members' or their clients', may allow no other.
func (o *observation) usesRSA(n *instance, side int, current []byte) bool {
	if len(current) > 0 {
		return pki.IsRSA(current)
	} else if former := n.former[side].cert; len(former) > 0 {
		return pki.IsRSA(former)
	}
	return slices.ContainsFunc(o.instances, func(other *instance) bool {
		if side == spec.ClientSide {
			return pki.IsRSA(other.access.Cert)
		}
		return pki.IsRSA(other.access.PeerCert)
	})
}

// soonExpired leaves a certificate time to outlast the takeover.
const soonExpired = 24 * time.Hour

// planExpired renews in place the expired certificates of a member that another tool runs. Its connections outlive
// them, but a peer that restarts, or is rolled back, could make no new one.
func (o *observation) planExpired(ctx context.Context, n *instance) (changes []change.Change, err error) {
	if !n.member.RunsAsFormer() {
		return nil, nil
	}
	var seen []string
	for side, s := range spec.Sides {
		for _, setting := range []string{"cert_file", "client_cert_file"} {
			file, ca := n.member.CurrentSettings.Text(s.Prefix+setting), o.authorities[side]
			if file == "" || ca == nil || slices.Contains(seen, file) {
				continue
			}
			seen = append(seen, file)
			cert, err := n.site.ReadFile(ctx, file)
			if err != nil {
				return nil, err
			} else if !pki.EndsBefore(cert, time.Now().Add(soonExpired)) || ca.Expiry().Before(time.Now().Add(soonExpired)) {
				continue
			}
			renewed, err := ca.Extend(cert, max(o.tls().Validity, 2*soonExpired), time.Now())
			if err != nil {
				return nil, change.Refuse("%s has expired, or is about to, and cannot be renewed: %v", file, err)
			}
			changes = append(changes, change.Change{
				Kind: change.IssueCertificate, Subject: file, Summary: "renew the expired " + file + " in place, and keep a copy",
				Do: func(ctx context.Context) error { return n.replaceCertificate(ctx, file, cert, renewed) },
			})
		}
	}
	return changes, nil
}

func (n *instance) replaceCertificate(ctx context.Context, file string, old, renewed []byte) error {
	trail, err := mounts.Trace(ctx, n.site, file)
	if err != nil {
		return err
	}
	access := host.Access{Mode: trail.Info.Mode.Perm(), Owner: &host.Owner{UID: trail.Info.UID, GID: trail.Info.GID}}
	if err := n.site.WriteFile(ctx, path.Join(n.member.ExpiredDir(), file), bytes.NewReader(old), host.Access{Mode: 0o600}); err != nil {
		return err
	}
	return n.site.WriteFile(ctx, trail.Path, bytes.NewReader(renewed), access)
}

// checkPeersAreValid makes sure that a member could connect again, whether it is taken over or rolled back.
func (o *observation) checkPeersAreValid(ctx context.Context, n *instance) error {
	if !isRunning(n) {
		return nil
	}
	for _, other := range o.where(func(other *instance) bool { return other != n && other.votes() }) {
		if probe.CauseOf(n.access.ReachPeer(ctx, other.peerURL())) == probe.Expired {
			return change.Errorf(change.Held, "cannot take over %s: %s still presents an expired certificate, so no member could connect to it again",
				n.name, other.name)
		}
	}
	return nil
}

// describeFormerCertificates says what a takeover does to a member's certificates.
func (o *observation) describeFormerCertificates(n *instance) (notes change.Notes) {
	for side, s := range spec.Sides {
		switch ca := o.authorities[side]; {
		case s.BroughtBy(n.member.Spec.Settings) && o.givenAuthority(s) == nil:
			notes.Addf(change.Remark, "the members keep their own certificate files: etcdform cannot renew those, "+
				"or issue certificates for new members and clients")
		case ca != nil && n.former[side].trustedFile != "" && !s.BroughtBy(n.member.Spec.Settings):
			notes.Addf(change.Remark, "each member gets its own certificates from the same CA, %q, so all clients' certificates stay valid. "+
				"Only apply renews them", ca.Name())
			if key := cmp.Or(o.formerKeys[spec.ClientSide], o.formerKeys[spec.PeerSide]); key.File != "" {
				notes.Addf(change.Remark, "the CA's key is copied to every member, from %s on %s", key.File, key.Host)
			}
		}
	}
	return notes
}
