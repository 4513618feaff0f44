package adopt

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/spec"
)

const (
	defaultName       = "main"
	defaultClientPort = 2379
	defaultPeerPort   = 2380
)

// choose names the clusters, and returns those that the options ask for.
func choose(clusters []*cluster, hosts []*Host, o Options) ([]*cluster, error) {
	slices.SortStableFunc(clusters, func(a, b *cluster) int {
		// The port comes first, so that a cluster's name does not depend on how many of its hosts were given.
		return cmp.Or(cmp.Compare(a.port(), b.port()), cmp.Compare(len(b.members), len(a.members)), strings.Compare(a.id, b.id))
	})
	var taken []string
	for _, h := range hosts {
		for _, d := range h.own {
			taken = append(taken, d.Cluster)
		}
	}
	managed := slices.Clone(taken)
	for i, c := range clusters {
		candidates := []string{c.unitSuffix(), fmt.Sprint("port", c.port()), "cluster-" + c.id}
		if i == 0 && (c.port() == defaultClientPort || len(taken) == 0) {
			candidates = []string{defaultName}
		}
		c.name = firstFree(append(candidates, "cluster-"+c.id), func(name string) bool { return config.IsName(name) && !slices.Contains(taken, name) })
		taken = append(taken, c.name)
	}
	if o.Cluster != "" {
		at := slices.IndexFunc(clusters, func(c *cluster) bool { return c.name == o.Cluster || c.id == o.Cluster })
		if at < 0 {
			return nil, change.Refuse("these hosts have no cluster %q to import.\n%s", o.Cluster, listClusters(clusters))
		}
		clusters = clusters[at : at+1]
	}
	switch {
	case o.Name == "":
	case !config.IsName(o.Name):
		return nil, change.Refuse("%q cannot name a cluster, which takes only letters, digits, and after the first character _ . and -", o.Name)
	case slices.Contains(managed, o.Name) || slices.ContainsFunc(clusters[1:], func(c *cluster) bool { return c.name == o.Name }):
		return nil, change.Refuse("another cluster on these hosts has the name %s: choose another with "+hint.Name, o.Name)
	default:
		clusters[0].name = o.Name
	}
	return clusters, nil
}

func firstFree(candidates []string, free func(string) bool) string {
	return candidates[max(0, slices.IndexFunc(candidates, free))]
}

func listClusters(clusters []*cluster) string {
	var list strings.Builder
	for _, c := range clusters {
		first := c.members[0]
		fmt.Fprintf(&list, "\n  - %s: ID %s, port %d, %s on %s", c.name, c.id, c.port(), first.Owner, first.host.Site.Name())
	}
	return "To import one of the clusters alone, give its name or ID to " + hint.Cluster + ":" + list.String()
}

// port is the cluster's first client port.
func (c *cluster) port() int {
	if listeners := spec.Listeners(c.members[0].Settings); len(listeners) > 0 {
		return listeners[0].Port
	}
	return 0
}

// unitSuffix is "events" for etcd-events.service, and "" unless all members have the same.
func (c *cluster) unitSuffix() string {
	unit := c.members[0].Owner.Unit
	if slices.ContainsFunc(c.members, func(m *found) bool { return m.Owner.Unit != unit }) {
		return ""
	}
	return strings.TrimLeft(strings.TrimPrefix(strings.TrimSuffix(unit, ".service"), "etcd"), "-_@")
}

var notInNames = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// nameMembers keeps etcd's names where it can. A name must be the only one of its cluster, and of its host.
func nameMembers(clusters []*cluster) {
	var named []*found
	for _, c := range clusters {
		for _, m := range c.members {
			own := strings.TrimLeft(notInNames.ReplaceAllString(m.Name(), "-"), "_.-")
			m.label = firstFree([]string{own, own + "-" + c.name, fmt.Sprintf("etcd-%x", m.MemberID)}, func(name string) bool {
				return config.IsName(name) &&
					!slices.ContainsFunc(named, func(other *found) bool {
						return other.label == name && (other.host == m.host || other.ClusterID == m.ClusterID)
					}) &&
					!slices.ContainsFunc(m.host.own, func(d *member.Description) bool { return d.Service.Name == name })
			})
			named = append(named, m)
		}
	}
}

// inReference is a label that can follow "host." in an expression.
var inReference = regexp.MustCompile(`^[A-Za-z][\w-]{0,62}$`)

// nameHosts prefers a host's own short name, and then its member's.
func nameHosts(hosts []*Host, clusters []*cluster) {
	var taken []string
	for _, h := range hosts {
		if h.Declared {
			taken = append(taken, strings.TrimPrefix(h.Spec.Name, "host."))
		}
	}
	for _, h := range hosts {
		if h.Declared || h.Spec == nil {
			continue
		}
		short, _, _ := strings.Cut(h.Spec.Address, ".")
		candidates := []string{short}
		for _, c := range clusters {
			for _, m := range c.members {
				if m.host == h {
					candidates = append(candidates, m.label)
				}
			}
		}
		for n := range len(hosts) {
			candidates = append(candidates, fmt.Sprint("host", n+1))
		}
		h.label = firstFree(candidates, func(name string) bool { return inReference.MatchString(name) && !slices.Contains(taken, name) })
		taken = append(taken, h.label)
	}
}

// reference is the value of on, and "" for this machine.
func (h *Host) reference() string {
	switch {
	case h.Spec == nil:
		return ""
	case h.Declared:
		return h.Spec.Name
	}
	return "host." + h.label
}
