package adopt

import (
	"context"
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

// A side is the certificates of all members on one of their two ports.
type side struct {
	// key is zero if the members do not share a CA, or its key was not found.
	key foreign.Key
	// keepsFiles is why etcdform cannot issue the certificates, or "".
	keepsFiles string
}

// certificate returns a member's certificate for a side, and the CAs that it trusts there.
func (m *found) certificate(side int) (cert, trusted []byte) {
	if side == spec.ClientSide {
		return m.access.Cert, m.access.CAs
	}
	return m.access.PeerCert, m.access.PeerCAs
}

func (c *cluster) readSides(ctx context.Context, hosts []*Host) {
	var machines []host.Host
	for _, h := range hosts {
		machines = append(machines, h.Site)
	}
	for i, s := range spec.Sides {
		c.sides[i] = side{}
		ca, why := c.sharedAuthority(i)
		if ca == nil {
			c.sides[i].keepsFiles = why
			continue
		}
		var trusted []string
		for _, m := range c.members {
			trusted = append(trusted, m.Settings.Text(s.Prefix+"trusted_ca_file"))
		}
		if first := c.sides[spec.ClientSide].key; first.Authority.ID() == ca.ID() {
			c.sides[i].key = first
		} else {
			c.sides[i].key = foreign.FindKey(ctx, machines, ca, trusted...)
		}
		c.sides[i].keepsFiles = c.whyKeepsFiles(i)
	}
}

// sharedAuthority returns the CA that has signed every member's certificate for a side, or else why there is none.
func (c *cluster) sharedAuthority(side int) (ca *pki.Authority, why string) {
	for _, m := range c.members {
		cert, trusted := m.certificate(side)
		switch own := pki.IssuerIn(trusted, cert); {
		case own == nil:
			return nil, "they do not come from a CA that the members trust"
		case ca != nil && (own.ID() != ca.ID() || !slices.Equal(sortedIDs(own.Cert), sortedIDs(ca.Cert))):
			return nil, "the members do not have the same CAs"
		default:
			ca = own
		}
	}
	return ca, ""
}

func sortedIDs(bundle []byte) []string { return slices.Sorted(slices.Values(pki.IDs(bundle))) }

// pinning are the settings that tie a side to certificates which etcdform would not issue.
var pinning = [len(spec.Sides)][]string{{"client_cert_allowed_hostname", "client_cert_file"}, {"peer_cert_allowed_cn", "peer_client_cert_file"}}

func (c *cluster) whyKeepsFiles(side int) string {
	ca := c.sides[side].key.Authority
	if ca == nil {
		return "the CA's private key is not on these hosts, or is encrypted"
	}
	for _, m := range c.members {
		if at := slices.IndexFunc(pinning[side], m.Settings.Has); at >= 0 {
			return pinning[side][at] + " is set"
		}
		cert, _ := m.certificate(side)
		if err := ca.Check(pki.Request{SANs: pki.NamesOf(cert), Validity: time.Hour}, time.Now()); err != nil && !pki.Tolerable(err) {
			return "the CA cannot sign new ones (" + err.Error() + ")"
		}
	}
	return ""
}

// issues reports whether etcdform is to issue the members' certificates for a side.
func (c *cluster) issues(side int) bool {
	if side == spec.ClientSide && !c.members[0].Settings.Has("cert_file") {
		// Clients use plain HTTP, and the peers' CA stands in.
		side = spec.PeerSide
	}
	return c.secure && c.sides[side].keepsFiles == ""
}

// logIn finds a certificate for each port that rejects the member's own certificate. A certificate that is issued here is never stored.
func (c *cluster) logIn(ctx context.Context, m *found) error {
	a := &m.access
	forAnHour := func(side int, cert []byte) (pair pki.Pair) {
		if ca := c.sides[side].key.Authority; ca != nil && len(pki.ParseChain(cert)) > 0 {
			// A CA that cannot sign leaves the handshake to say so.
			pair, _ = ca.Issue(pki.Request{CommonName: pki.ParseChain(cert)[0].Subject.CommonName, Validity: time.Hour}, time.Now())
		}
		return pair
	}
	if len(a.PeerCAs) > 0 && len(a.Peer.TLS.Certificates) == 0 {
		a.Peer.TLS = probe.TLSConfig(a.PeerCAs, a.PeerCert, forAnHour(spec.PeerSide, a.PeerCert))
	}
	if len(a.CAs) == 0 || len(a.Client.TLS.Certificates) > 0 {
		return nil
	}
	pair := forAnHour(spec.ClientSide, a.Cert)
	if c.sides[spec.ClientSide].keepsFiles != "" {
		clients := m.Clients(ctx, m.host.Site, a.CAs)
		switch {
		case len(clients) > 0:
			m.client, pair = clients[0], clients[0].Pair
		case pki.EndsBefore(a.Cert, time.Now()):
			return change.Refuse("its certificate has expired, and %s: renew %s as before", c.sides[spec.ClientSide].keepsFiles, m.Settings.Text("cert_file"))
		default:
			return change.Refuse("its host has no client certificate that it accepts: put one beside %s, as client.crt and client.key",
				m.Settings.Text("trusted_ca_file"))
		}
	}
	a.Client.TLS = probe.TLSConfig(a.CAs, a.Cert, pair)
	if a.Peer.ClientPort != nil {
		a.Peer.ClientPort = new(a.Client)
	}
	return nil
}

// needsPassword is true if auth is on, and no certificate makes etcdform root on every member.
func (c *cluster) needsPassword() bool {
	return c.auth != nil && *c.auth && slices.ContainsFunc(c.members, func(m *found) bool {
		return !m.Settings.Bool("client_cert_auth") || !m.Settings.Has("cert_file") || (!c.issues(spec.ClientSide) && m.client.CommonName != spec.Root)
	})
}

// readAccess finds what the member, and etcdform, need on the host after the takeover.
func (c *cluster) readAccess(ctx context.Context, m *found) error {
	if c.auth != nil && *c.auth && !c.issues(spec.ClientSide) && len(m.access.CAs) > 0 {
		clients := m.Clients(ctx, m.host.Site, m.access.CAs)
		if at := slices.IndexFunc(clients, func(client foreign.Client) bool { return client.CommonName == spec.Root }); at >= 0 {
			m.client = clients[at]
		}
	}
	if m.User != spec.Root || m.Owner.Container != "" {
		return nil
	}
	settings, _ := c.settingsOf(m)
	for _, p := range settings.With("data_dir", m.DataDir()).Paths() {
		trail, err := mounts.Trace(ctx, m.host.Site, p.Path)
		if err != nil {
			return err
		}
		const enter, read = 0o1, 0o4
		m.needsReadAll = m.needsReadAll || (trail.Exists && !p.Writable && !modeAllowsRoot(trail.Info, read)) ||
			slices.ContainsFunc(trail.Entered, func(dir mounts.Entry) bool { return !modeAllowsRoot(dir.Info, enter) })
	}
	return nil
}

// modeAllowsRoot judges by the mode alone, without root's special rights.
func modeAllowsRoot(info host.Info, right uint32) bool {
	switch {
	case info.UID == 0:
		right <<= 6
	case info.GID == 0:
		right <<= 3
	}
	return uint32(info.Mode.Perm())&right != 0
}
