package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
)

// meshTime is how long a peer port that is open on its own host may stay out of
// another's reach.
const meshTime = 8 * time.Second

// checkMesh connects to each instance's peer port from every other instance's host. A cluster
// can form with one direction blocked, and then fails at the next election.
func (o *observation) checkMesh(ctx context.Context, instances []*instance, timeout time.Duration) error {
	return site.ForEach(instances, func(to *instance) error {
		peerURL := to.peerURL()
		if to.declared != nil && !to.member.HasData {
			peerURL = to.declaredURL
		}
		if spec.IsLoopback(peerURL) && len(instances) == 1 {
			return nil
		}
		return reachPeer(ctx, to, peerURL, instances, timeout)
	})
}

// reachPeer connects to an instance's peer URL from its own host, and then from those of the others.
func reachPeer(ctx context.Context, to *instance, peerURL string, others []*instance, timeout time.Duration) error {
	u, err := url.Parse(peerURL)
	if err != nil {
		return err
	}
	reach := func(from *instance, address string, timeout time.Duration) error {
		return change.Poll(ctx, timeout, func() (bool, error) {
			err := from.connect(ctx, address)
			return err == nil, err
		})
	}
	own := to.ownAddress(u)
	var startTime time.Duration
	if timeout > 0 {
		// A slow host, or one that waits for network-online.target, starts etcd late.
		startTime = to.member.Spec.Timeout
	}
	if err := reach(to, own, startTime); probe.CauseOf(err) == probe.Unresolved {
		return unresolved(to, to, u.Hostname())
	} else if err != nil {
		return fmt.Errorf("its peer port %s is not open on its own host: %w", own, err)
	}
	return errors.Join(parallel.Map(others, func(from *instance) error {
		if from.site == to.site {
			return nil
		}
		switch err := reach(from, u.Host, timeout); {
		case err == nil || ctx.Err() != nil:
			return nil
		case errors.Is(err, host.ErrDialForbidden):
			return fmt.Errorf("its peer port cannot be checked from %s: %w", from.site.Name(), err)
		case probe.CauseOf(err) == probe.Unresolved:
			return unresolved(from, to, u.Hostname())
		default:
			return fmt.Errorf("member %s cannot reach the peer port of %s, %s (%s): open that port between the members",
				from.Label(), to.name, from.resolved(ctx, u), etcd.Reason(err))
		}
	})...)
}

// resolved is a URL's host and port, with the addresses that the instance's host has for a name.
func (n *instance) resolved(ctx context.Context, u *url.URL) string {
	if net.ParseIP(u.Hostname()) != nil {
		return u.Host
	}
	if addresses := readRoutes(ctx, n.site, []string{u.Hostname()})[u.Hostname()].addresses; len(addresses) > 0 {
		return u.Host + " at " + strings.Join(addresses, ", ")
	}
	return u.Host
}

func unresolved(from, to *instance, name string) error {
	return fmt.Errorf("%s, the address of %s, does not resolve on %s: add it to DNS or to /etc/hosts on every member's host",
		name, to.name, from.site.Name())
}

// ownAddress is where an instance's own host reaches its peer port. NAT often does not lead back to the host.
func (n *instance) ownAddress(peerURL *url.URL) string {
	if n.declared == nil || n.declared.ListenAddress == "" || peerURL.String() != n.declaredURL {
		return peerURL.Host
	}
	if net.ParseIP(n.declared.ListenAddress).IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", peerURL.Port())
	}
	return net.JoinHostPort(n.declared.ListenAddress, peerURL.Port())
}

func (n *instance) connect(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	conn, err := n.site.Dial(ctx, "tcp", address)
	if err == nil {
		conn.Close()
	}
	return err
}

// answersElsewhere connects from one host to the members that the hosts remember, and the files do not declare.
func (o *observation) answersElsewhere(ctx context.Context) bool {
	reachable := o.where(isReachable)
	return len(reachable) > 0 && slices.ContainsFunc(o.state.Elsewhere, func(peerURL string) bool { return reachable[0].reaches(ctx, peerURL) })
}

// reaches reports whether something listens at a peer URL, as seen from the instance's host.
func (n *instance) reaches(ctx context.Context, peerURL string) bool {
	u, err := url.Parse(peerURL)
	return err == nil && n.connect(ctx, u.Host) == nil
}
