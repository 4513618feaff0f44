package resources

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/probe"
)

// versionLag is how long a cluster gets to adopt the minor that its members run.
const versionLag = 10 * time.Second

// checkOneMinor holds auth changes back during an upgrade, when members of
// different minors would each store them in their own way. A member that is down
// and has the older minor shows in the cluster's version.
func (s *authSession) checkOneMinor(ctx context.Context) error {
	endpoints, err := s.everyMember(ctx)
	if err != nil {
		return err
	}
	return change.Poll(ctx, versionLag, func() (bool, error) {
		servers, clusters := minorsAt(ctx, endpoints)
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(servers, clusters))))
		switch {
		case len(all) == 0:
			return false, change.Errorf(change.Held, "no member at %s tells its version, and auth must not change during an upgrade: "+
				"check the cluster's health", s.Connection.URLs())
		case len(all) == 1:
			return true, nil
		}
		return slices.Min(servers) != slices.Max(servers),
			change.Errorf(change.Held, "the members run a mix of etcd %s, and auth must not change until they agree: "+
				"finish the upgrade, then apply again", strings.Join(all, " and "))
	})
}

// everyMember adds the members that the route leaves out.
func (s *authSession) everyMember(ctx context.Context) ([]etcd.Endpoint, error) {
	endpoints, err := s.Connection.Route.Endpoints(ctx)
	if err != nil {
		return nil, err
	}
	err = s.retry(ctx, "list the members", func(ctx context.Context, c *etcd.Client) error {
		list, err := c.MemberList(ctx)
		if err != nil || len(list.Members) <= len(endpoints) {
			return err
		}
		for _, m := range list.Members {
			if e := c.Endpoint; len(m.ClientURLs) > 0 {
				e.URL = m.ClientURLs[0]
				endpoints = append(endpoints, e)
			}
		}
		return nil
	})
	return endpoints, err
}

// minorsAt returns the minor versions that the reachable members report, for themselves and for the cluster.
func minorsAt(ctx context.Context, endpoints []etcd.Endpoint) (servers, clusters []string) {
	minor := func(v semver.Version) string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }
	answers, _ := parallel.TryMap(endpoints, func(e etcd.Endpoint) (etcd.Versions, error) { return versionsAt(ctx, e) })
	for _, v := range answers {
		if v.Server.Major != 0 {
			servers = append(servers, minor(v.Server))
		}
		if v.Cluster != nil {
			clusters = append(clusters, minor(*v.Cluster))
		}
	}
	return servers, clusters
}

// versionsAt asks a client port. It has the peer port's /version, unless
// listen_client_http_urls has moved that away.
func versionsAt(ctx context.Context, e etcd.Endpoint) (etcd.Versions, error) {
	if v, err := e.PeerVersions(ctx); err == nil {
		return v, nil
	}
	status, err := probe.StatusAt(ctx, e)
	if err != nil {
		return etcd.Versions{}, err
	}
	var v etcd.Versions
	err = v.Server.Set(status.Version)
	return v, err
}
