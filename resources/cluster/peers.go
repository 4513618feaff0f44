package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
)

// checkPeers finds what would keep a member that is about to start from talking to the others. It needs the desired
// state of all.
func (o *observation) checkPeers(ctx context.Context) error {
	declared := o.where(func(n *instance) bool { return isDeclared(n) && n.desired.unmoved == nil })
	starts := func(n *instance) bool { return !n.drained() && (!isRunning(n) || n.desired.stale != "") }
	if !slices.ContainsFunc(declared, starts) {
		return nil
	}
	grows := slices.ContainsFunc(declared, isNew)
	return site.ForEach(declared, func(n *instance) error {
		others := slices.DeleteFunc(slices.Clone(declared), func(other *instance) bool { return other == n })
		if len(others) == 0 {
			return nil
		}
		caller, err := o.callerCertificate(ctx, n, starts(n))
		if err != nil {
			return err
		}
		for _, other := range others {
			if o.tls().Enabled && (starts(n) || starts(other)) && len(caller) > 0 {
				if err := n.refuseIf(isNew(n) || isNew(other), checkHandshake(n, other, caller)); err != nil {
					return err
				}
			}
		}
		if !grows {
			return nil
		}
		return o.checkRoutes(ctx, n, others, caller)
	})
}

// isNew is true of a member that has not run yet, or has moved to another address.
func isNew(n *instance) bool {
	return !n.member.HasData || (n.member.Exists() && hostOf(n.peerURL()) != n.declared.Address)
}

// refuseIf leaves a fault at a warning where members have run with it, or may be on their way out of it.
func (n *instance) refuseIf(refuse bool, fault error) error {
	if fault != nil && refuse {
		return change.Refuse("%v", fault)
	} else if fault != nil {
		n.desired.notes.Addf(change.Warning, "member %s: %v", n.Label(), fault)
	}
	return nil
}

// callerCertificate returns the certificate that an instance presents when it connects to a peer.
func (o *observation) callerCertificate(ctx context.Context, n *instance, starts bool) ([]byte, error) {
	settings := n.desired.settings
	file := settings.Text("peer_client_cert_file")
	if file == "" {
		return n.desired.peer.cert, nil
	}
	cert, certErr := n.site.ReadFile(ctx, file)
	key, keyErr := n.site.ReadFile(ctx, settings.Text("peer_client_key_file"))
	if err := errors.Join(certErr, keyErr); err != nil || !starts {
		return cert, err
	}
	if err := pki.CheckMember(pki.Pair{Cert: cert, Key: key}, n.desired.peer.trusted, pki.Use{Connects: true}, time.Now()); err != nil {
		return cert, n.refuseIf(isNew(n), fmt.Errorf("peer_client_cert_file %s cannot be used: %w", file, err))
	}
	return cert, nil
}

// checkHandshake returns why another member would turn an instance away.
func checkHandshake(n, other *instance, caller []byte) error {
	// An instance's own bundle has been checked.
	if trusted := other.desired.peer.trusted; string(trusted) != string(n.desired.peer.trusted) && len(trusted) > 0 {
		err := pki.CheckTrust(n.desired.peer.cert, trusted, pki.Use{Address: n.declared.Address}, time.Now())
		if err == nil {
			err = pki.CheckTrust(caller, trusted, pki.Use{Connects: true}, time.Now())
		}
		if err != nil {
			return fmt.Errorf("its peer certificate fails against the peer_trusted_ca_file of %s: %w", other.name, err)
		}
	}
	theirs := other.desired.settings
	if n.desired.settings.Text("tls_min_version") == "TLS1.3" && theirs.Text("tls_max_version") == "TLS1.2" {
		return fmt.Errorf("its tls_min_version is above the tls_max_version of %s: give the members a TLS version in common", other.name)
	}
	return checkAllowed(caller, other.name, theirs)
}

// checkAllowed returns why the member with a name and its settings would turn a certificate of a trusted CA away.
func checkAllowed(caller []byte, other string, theirs flags.Settings) error {
	names, hosts := theirs.List("peer_cert_allowed_cn"), theirs.List("peer_cert_allowed_hostname")
	if len(names)+len(hosts) == 0 {
		return nil
	}
	leaf := pki.ParseChain(caller)
	if len(leaf) == 0 || slices.Contains(names, leaf[0].Subject.CommonName) ||
		slices.ContainsFunc(hosts, func(host string) bool { return leaf[0].VerifyHostname(host) == nil }) {
		return nil
	}
	return fmt.Errorf("its peer certificate has the common name %q and the names %s, and %s allows none of them: "+
		"add one to that member's peer_cert_allowed_cn or peer_cert_allowed_hostname",
		leaf[0].Subject.CommonName, strings.Join(pki.NamesOf(caller), ", "), other)
}

// checkRoutes asks an instance's host for the way to each member that is new to the instance.
func (o *observation) checkRoutes(ctx context.Context, n *instance, others []*instance, caller []byte) error {
	asksForProxy := func(entry string) bool { return strings.Contains(strings.ToUpper(entry), "_PROXY=") }
	if slices.ContainsFunc(n.member.Spec.Env, asksForProxy) {
		// The way may be the proxy's.
		return nil
	}
	routes := o.routesFrom(ctx, n)
	for _, other := range others {
		r, address := routes[other.declared.Address], other.declared.Address
		switch {
		case !isNew(n) && !isNew(other):
		case r.unresolved:
			return change.Refuse("%v", unresolved(n, other, address))
		case r.unreachable:
			return change.Refuse("%s has no route to %s, the address of %s: add a route, or give the members addresses in one network",
				n.site.Name(), address, other.name)
		case !o.tls().Enabled || !spec.Sides[spec.PeerSide].BroughtBy(n.member.Spec.Settings) || member.SkipsSourceCheck(other.desired.settings):
		// Where the address is not the host's own, NAT changes the source on the way, and so does a container's bridge.
		case len(r.sources) == 0 || !routes[n.declared.Address].local || n.declared.Bridged():
		case !acceptsSource(ctx, other, caller, r.sources):
			return n.refuseIf(isNew(n), fmt.Errorf("it connects to %s from %s, which its peer certificate does not name, so etcd rejects it%s",
				other.name, r.sources[0], member.SourceAdvice(r.sources[0])))
		}
	}
	return nil
}

// acceptsSource does on a member's host what etcd does with a caller's certificate. It is true unless all is known.
func acceptsSource(ctx context.Context, n *instance, cert []byte, sources []string) bool {
	chain := pki.ParseChain(cert)
	isSource := func(address string) bool { return slices.Contains(sources, address) }
	if names := pki.NamesOf(cert); len(names) == 0 || slices.ContainsFunc(names, isSource) {
		return true
	}
	names := slices.DeleteFunc(slices.Clone(chain[0].DNSNames), func(name string) bool { return strings.ContainsAny(name, "* ") })
	routes := readRoutes(ctx, n.site, names)
	for _, name := range names {
		if r := routes[name]; slices.ContainsFunc(r.addresses, isSource) || (len(r.addresses) == 0 && !r.unresolved) {
			return true
		}
	}
	// A wildcard, too, can match the name that the address resolves to.
	reverse, _ := n.site.Run(ctx, append([]string{"getent", "hosts"}, sources...)...)
	return slices.ContainsFunc(strings.Fields(string(reverse)), func(name string) bool {
		return slices.ContainsFunc(chain[0].DNSNames, func(san string) bool {
			return name == san || (strings.HasPrefix(san, "*.") && strings.HasSuffix(name, san[1:]))
		})
	})
}
