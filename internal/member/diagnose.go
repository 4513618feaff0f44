package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpproxy"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// A Diagnosis is why a member cannot talk to its peers. The zero Diagnosis knows no reason.
type Diagnosis struct {
	// Err has a line for each cause, with its cure, or is nil.
	Err error
	// Proxied is true when a proxy variable of the process is a cause.
	Proxied bool
	// connected is true when the member has had a connection to some peer, and lasting when a cause will not end by itself.
	connected, lasting bool
}

// Diagnose reads the log of the member's latest start, and the environment of its process. view names the peers, and
// may say why they did not answer.
func (m *Instance) Diagnose(ctx context.Context, view probe.View) Diagnosis {
	return m.diagnose(ctx, m.Current, view)
}

func (m *Instance) diagnose(ctx context.Context, s providers.Service, view probe.View) (d Diagnosis) {
	log, _ := m.readLog(ctx, s) // an empty log shows nothing
	complaints, connected := readComplaints(log)
	settings := s.Settings()
	complaints = slices.DeleteFunc(complaints, func(c complaint) bool {
		return isOwnProbe(c, spec.Listeners(settings), settings.URLs("initial_advertise_peer_urls")[0])
	})
	for _, p := range view.Peers {
		if cause := probe.CauseOf(p.Unreachable); cause != probe.Unknown && !p.Self {
			complaints = append(complaints, complaint{cause: cause, text: etcd.Reason(p.Unreachable), to: p.Label()})
		}
	}
	var lines []error
	// A proxy that carries the member's connections is not at fault.
	fails := !connected || slices.ContainsFunc(complaints, func(c complaint) bool { return c.to != "" })
	if state, err := m.Manager.Observe(ctx, s); err == nil && fails {
		if variable, peer := proxyVariable(state.Env, view); variable != "" {
			// What the log says is then about the proxy.
			d.lasting = slices.ContainsFunc(complaints, func(c complaint) bool { return c.cause == probe.Proxied })
			complaints = slices.DeleteFunc(complaints, func(c complaint) bool { return c.to != "" })
			lines, d.Proxied = append(lines, errors.New(m.proxyAdvice(variable, peer))), true
		}
	}
	for _, c := range bestComplaints(complaints) {
		lines = append(lines, fmt.Errorf("%s. %s", c.describe(view), m.cure(c, s)))
		d.lasting = d.lasting || c.cause == probe.WrongSource || (c.to != "" && c.cause != probe.Unresolved && !strings.Contains(c.text, "EOF"))
	}
	d.Err, d.connected = errors.Join(lines...), connected
	return d
}

// isOwnProbe recognises etcdform's connections from the member's own host, unless peers may be there too.
func isOwnProbe(c complaint, listeners []spec.Listener, peerURL string) bool {
	from, err := netip.ParseAddr(c.from)
	if err != nil || spec.IsLoopback(peerURL) {
		return false
	}
	return from.IsLoopback() || slices.ContainsFunc(listeners, func(l spec.Listener) bool { return l.IP == from })
}

// bestComplaints keeps one complaint for each cause, and drops the doubtful ones if there are better.
func bestComplaints(complaints []complaint) []complaint {
	complaints = slices.DeleteFunc(complaints, func(c complaint) bool { return c.cause == probe.Unknown })
	doubt := func(c complaint) int {
		switch {
		case c.anyPort && c.cause != probe.WrongSource:
			return 2
		case c.cause == probe.TurnedAway:
			return 1
		}
		return 0
	}
	// Only a failure of the member's own connections suggests that a rejected caller was a peer.
	fails := slices.ContainsFunc(complaints, func(c complaint) bool { return c.to != "" })
	sure := slices.ContainsFunc(complaints, func(c complaint) bool { return doubt(c) == 0 })
	complaints = slices.DeleteFunc(complaints, func(c complaint) bool { return (sure && doubt(c) > 0) || (!fails && doubt(c) == 2) })
	slices.SortStableFunc(complaints, func(a, b complaint) int { return cmp.Or(cmp.Compare(a.cause, b.cause), cmp.Compare(a.from, b.from)) })
	return slices.CompactFunc(complaints, func(a, b complaint) bool {
		return a.cause == b.cause && (a.cause != probe.WrongSource || a.from == b.from)
	})
}

// describe quotes the log, in which a stranger's certificate can put any text.
func (c complaint) describe(view probe.View) string {
	text := strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, fmt.Sprintf("%.300s", c.text))
	if c.from != "" {
		return fmt.Sprintf("a connection from %s failed (%s)", c.from, text)
	}
	peer := c.to
	for _, p := range view.Peers {
		if fmt.Sprintf("%x", p.ID) == c.to || p.Label() == c.to || slices.Contains(p.PeerURLs, c.to) {
			peer = p.Label() + " at " + strings.Join(p.PeerURLs, ",")
		}
	}
	return fmt.Sprintf("the connection to peer %s failed (%s)", peer, text)
}

var cures = map[probe.Cause]string{
	probe.Proxied:    "etcd connects through a proxy, as its environment says",
	probe.Unresolved: "The peer's name does not resolve on this member's host: add it to DNS or to /etc/hosts there, or use an IP address",
	probe.OtherCluster: "The two belong to different clusters, so one has the wrong data, or was created with another initial_cluster or token: " +
		"correct the settings of that one, stop it, and rename its data directory",
	probe.OtherScheme: "One side uses http and the other https: give each member the same scheme in its own peer URLs as the others have for it",
	probe.NoCommonTLS: "The two have no TLS version or cipher suite in common: " +
		"give all members the same tls_min_version, tls_max_version and cipher_suites, with suites for their type of key",
	probe.NotYetValid: "A peer certificate is not valid yet by this host's clock: correct the clock, or the certificate's dates",
	probe.Expired:     "A peer certificate has expired, or a host's clock is wrong: renew the certificate, or correct the clock",
	probe.UnknownCA: "The members do not trust each other's CA: put the issuers of all peer certificates in each peer_trusted_ca_file, " +
		"which etcd reads only when it starts",
	probe.WrongUsage: "A peer certificate lacks a usage: replace it with one with both serverAuth and clientAuth",
	probe.WrongName:  "The peer's certificate does not name the host in its peer URL: replace it with one that does",
	probe.NotAllowed: "The peer's certificate has a name that is not allowed: add it to peer_cert_allowed_cn or peer_cert_allowed_hostname",
	probe.Revoked:    "peer_crl_file revokes the peer's certificate: replace that certificate",
	probe.TurnedAway: "The port is open, but the peer turns this member away, for its certificate, its source address or for plain http: " +
		"see that peer's log for the reason",
}

func (m *Instance) cure(c complaint, s providers.Service) string {
	const fact = "etcd accepts a peer only from an address that the peer's certificate names"
	if c.cause != probe.WrongSource {
		return cures[c.cause]
	}
	issued := m.Spec.Cluster != "" && strings.HasPrefix(s.Settings().Text("peer_cert_file"), spec.PKIDir(m.Facts.Layout, m.Spec.Name))
	if issued {
		return fmt.Sprintf("%s. If %q is a member's, as behind NAT, add it to extra_sans in tls, and apply", fact, c.from)
	}
	return fact + SourceAdvice(c.from)
}

// SourceAdvice is for a ready-made peer certificate that lacks the address that its member connects from.
func SourceAdvice(source string) string {
	return fmt.Sprintf(": add %s to that certificate, or set peer_skip_client_san_verification = true on all members", source)
}

// proxyVariable returns the variable of an environment that diverts the connection to some peer, and that peer.
func proxyVariable(env []string, view probe.View) (variable, peer string) {
	get := func(name string) (string, string) {
		if value, _ := lookup(env, name); value != "" {
			return name, value
		}
		value, _ := lookup(env, strings.ToLower(name))
		return strings.ToLower(name), value
	}
	_, exempt := get("NO_PROXY")
	for _, p := range view.Peers {
		for _, raw := range p.PeerURLs {
			u, err := url.Parse(raw)
			if err != nil || p.Self {
				continue
			}
			name, proxy := get(strings.ToUpper(u.Scheme) + "_PROXY")
			config := httpproxy.Config{HTTPProxy: proxy, HTTPSProxy: proxy, NoProxy: exempt}
			if through, _ := config.ProxyFunc()(u); through != nil {
				return name, p.Label() + " at " + raw
			}
		}
	}
	return "", ""
}

// proxyAdvice leaves out the variable's value, which may hold a password.
func (m *Instance) proxyAdvice(variable, peer string) string {
	origin := "the host's settings"
	if _, declared := lookup(m.Spec.Env, variable); declared {
		origin = "the files"
	}
	return fmt.Sprintf(`its process has %s from %s, so it connects to peer %s through a proxy: set NO_PROXY = "*" in environment, and apply`,
		variable, origin, peer)
}
