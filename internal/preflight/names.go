package preflight

import (
	"context"
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
)

// resolveTimeout lets a resolver give up on a server that does not answer.
const resolveTimeout = 15 * time.Second

// CheckNames refuses the DNS names in the URLs that a host cannot resolve.
func CheckNames(ctx context.Context, h host.Host, urls ...string) error {
	var names []string
	for _, raw := range urls {
		u, err := url.Parse(raw)
		if err != nil || (u.Scheme != "http" && u.Scheme != "https") {
			continue
		}
		name := u.Hostname()
		if _, err := netip.ParseAddr(name); err != nil && name != "" && name != "localhost" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	return errors.Join(parallel.Map(names, func(name string) error {
		const unknownName = 2
		_, err := h.Run(ctx, "getent", "hosts", name)
		if exit, ok := errors.AsType[*host.ExitError](err); !ok || exit.Code != unknownName {
			return nil
		}
		return change.Refuse("%s cannot resolve the name %s, so it cannot connect to that member: "+
			"add the name to DNS or to /etc/hosts on that host, or use an IP address", h.Name(), name)
	})...)
}
