package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/foreign"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/sh"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
)

// A cluster is the members that have one cluster's data.
type cluster struct {
	id, name string
	members  []*found
	// unstarted are listed, and have never joined.
	unstarted []etcd.ListedMember
	// secure is true if peers use TLS.
	secure bool
	sides  [len(spec.Sides)]side
	// auth is nil if no member says whether it is on.
	auth *bool
}

// found is a member on its host.
type found struct {
	*foreign.Etcd
	host   *Host
	access probe.Access
	// client is set where the member's own certificate does not let etcdform in.
	client foreign.Client
	// needsReadAll is true if root can reach the member's files only with its special rights.
	needsReadAll bool
	listed       etcd.ListedMember
	version      semver.Version
	label        string
}

func (m *found) Label() string { return m.Name() + " on " + m.host.Site.Name() }

// add leaves out a member that is seen again, through another name of its host.
func (c *cluster) add(h *Host, e *foreign.Etcd) {
	if !slices.ContainsFunc(c.members, func(m *found) bool { return m.MemberID == e.MemberID && m.PID == e.PID && m.DataDir() == e.DataDir() }) {
		c.members = append(c.members, &found{Etcd: e, host: h})
	}
}

func (c *cluster) running() []*found {
	return slices.DeleteFunc(slices.Clone(c.members), func(m *found) bool { return m.PID == 0 })
}

// read finds all members, and what the file needs to know of them.
func (c *cluster) read(ctx context.Context, hosts []*Host) error {
	if err := c.readMembers(ctx, hosts); err != nil {
		return err
	}
	list, err := c.readList(ctx)
	if err != nil {
		return err
	}
	if len(c.absent(list)) > 0 {
		if err := c.addStopped(ctx, hosts); err != nil {
			return err
		}
		if absent := c.absent(list); len(absent) > 0 {
			return c.explainAbsent(absent, hosts)
		}
		if err := c.readMembers(ctx, hosts); err != nil {
			return err
		}
	}
	if err := c.matchList(ctx, list); err != nil {
		return err
	}
	c.readAuth(ctx)
	return site.ForEach(c.members, func(m *found) error { return c.readAccess(ctx, m) })
}

// readMembers refuses what cannot be taken over, and finds the way to each member.
func (c *cluster) readMembers(ctx context.Context, hosts []*Host) error {
	refused := slices.DeleteFunc(slices.Clone(c.members), func(m *found) bool { return m.refusal() == nil })
	refused = slices.CompactFunc(refused, func(a, b *found) bool { return a.refusal().Error() == b.refusal().Error() })
	if err := site.ForEach(refused, (*found).refusal); err != nil {
		return err
	}
	if err := site.ForEach(c.members, func(m *found) error {
		instance, err := member.ObserveForeign(ctx, m.host.Site.Machine, m.Etcd)
		if err == nil {
			m.access = instance.Access(ctx, m.Settings)
		}
		return err
	}); err != nil {
		return err
	}
	c.readSides(ctx, hosts)
	return site.ForEach(c.members, func(m *found) error { return c.logIn(ctx, m) })
}

func (m *found) refusal() error {
	selfSigned := func(side spec.Side) bool {
		return m.Settings.Bool(side.Prefix+"auto_tls") && !side.BroughtBy(m.Settings)
	}
	if m.Refusal == nil && slices.ContainsFunc(spec.Sides[:], selfSigned) {
		return change.Refuse("it makes its own certificates (auto-tls), which nobody can verify. An etcd_cluster needs certificates from a CA, or plain HTTP")
	}
	return m.Refusal
}

// readList asks the peer ports, which need neither a quorum nor a login, and else the client ports.
func (c *cluster) readList(ctx context.Context) ([]etcd.ListedMember, error) {
	running := c.running()
	lists, errs := make([][]etcd.ListedMember, len(running)), make([]error, len(running))
	parallel.Each(running, func(i int, m *found) {
		var versions etcd.Versions
		if versions, errs[i] = m.access.Peer.PeerVersions(ctx); errs[i] != nil {
			return
		}
		m.version = versions.Server
		if lists[i], _, errs[i] = m.access.Peer.PeerMembers(ctx); errs[i] != nil {
			lists[i], errs[i] = clientList(ctx, m.access.Client)
		}
	})
	if list := etcd.Fullest(lists); list != nil {
		return list, nil
	}
	return nil, site.ForEach(running, func(m *found) error {
		return change.Refuse("it does not give its member list: %s", etcd.Reason(errs[slices.Index(running, m)]))
	})
}

func clientList(ctx context.Context, e etcd.Endpoint) (list []etcd.ListedMember, err error) {
	client, err := etcd.Open(e)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
	defer cancel()
	answer, err := client.MemberList(ctx)
	if err != nil {
		return nil, err
	}
	return etcd.Listed(answer.Members), nil
}

// absent are the members that have joined, and were not found.
func (c *cluster) absent(list []etcd.ListedMember) []etcd.ListedMember {
	return slices.DeleteFunc(slices.Clone(list), func(entry etcd.ListedMember) bool {
		return !entry.Served() || slices.ContainsFunc(c.members, func(m *found) bool { return m.MemberID == entry.ID })
	})
}

func (c *cluster) addStopped(ctx context.Context, hosts []*Host) error {
	lists, err := parallel.TryMap(hosts, func(h *Host) ([]*foreign.Etcd, error) { return foreign.Stopped(ctx, h.Site.Machine, h.running) })
	for i, stopped := range lists {
		for _, e := range stopped {
			if member.ClusterID(e) == c.id && !slices.ContainsFunc(c.members, func(m *found) bool { return m.MemberID == e.MemberID }) {
				c.add(hosts[i], e)
			}
		}
	}
	return err
}

func (c *cluster) explainAbsent(absent []etcd.ListedMember, hosts []*Host) error {
	var names, flags []string
	user := ""
	if at := slices.IndexFunc(hosts, func(h *Host) bool { return h.Spec != nil && h.Spec.User != "" }); at >= 0 {
		user = hosts[at].Spec.User + "@"
	}
	for _, entry := range absent {
		for _, h := range hosts {
			for _, d := range h.own {
				if !d.Removed && slices.Contains(entry.PeerURLs, d.Service.Settings().Text("initial_advertise_peer_urls")) {
					return change.Refuse("etcdform already runs member %s of this cluster, on %s: finish the takeover with `"+hint.Apply+"`, "+
						"and the file that began it", d.Service.Name, h.Site.Name())
				}
			}
		}
		names = append(names, entry.Label()+" at "+entry.PeerURLs[0])
		u, err := url.Parse(entry.PeerURLs[0])
		if err == nil && !slices.ContainsFunc(hosts, func(h *Host) bool { return h.Spec != nil && h.Spec.HostName == u.Hostname() }) {
			flags = append(flags, hint.Host+" "+sh.QuoteIfNeeded(user+u.Hostname()))
		}
	}
	text := fmt.Sprintf("cluster %s has members that were not found: %s.", c.id, strings.Join(names, ", "))
	var idle []string
	for _, h := range hosts {
		if slices.ContainsFunc(c.members, func(m *found) bool { return m.host == h }) {
			continue
		} else if slices.ContainsFunc(h.running.Etcds, func(e *foreign.Etcd) bool { return e.ClusterID == 0 && e.Refusal != nil }) {
			// That refusal is shown too, and has the advice.
			return change.Refuse("%s", text)
		}
		idle = append(idle, h.Site.Name())
	}
	if len(idle) > 0 {
		text += fmt.Sprintf("\nIf a member is stopped on %s, start it as before.", strings.Join(idle, " or "))
	}
	if len(flags) > 0 {
		text += fmt.Sprintf("\nFor members on other hosts, add this to the command:\n  %s", strings.Join(slices.Compact(flags), " "))
	}
	return change.Refuse("%s\nOnly if a member is lost for good, remove it first, with `etcdctl member remove %x`", text, absent[0].ID)
}

// matchList goes by IDs, since a name may differ from the list's, and two members may share one.
func (c *cluster) matchList(ctx context.Context, list []etcd.ListedMember) error {
	var errs []error
	// The data of a member that was removed may still be on its host.
	c.members = slices.DeleteFunc(c.members, func(m *found) bool {
		return !slices.ContainsFunc(list, func(entry etcd.ListedMember) bool { return entry.ID == m.MemberID })
	})
	for _, entry := range list {
		members := slices.DeleteFunc(slices.Clone(c.members), func(m *found) bool { return m.MemberID != entry.ID })
		switch {
		case len(members) == 0:
			c.unstarted = append(c.unstarted, entry)
		case len(members) > 1:
			errs = append(errs, change.Refuse("%s and %s both run on the data of member %x", members[0].Label(), members[1].Label(), entry.ID))
		case !strings.HasPrefix(entry.PeerURLs[0], "http"):
			errs = append(errs, change.Refuse("member %s has the peer URL %s, and an etcd_cluster needs http or https", members[0].Label(), entry.PeerURLs[0]))
		default:
			members[0].listed = entry
		}
	}
	if len(errs) > 0 || len(c.members) == 0 {
		return cmp.Or(errors.Join(errs...), change.Refuse("the members on these hosts have been removed from cluster %s", c.id))
	}
	slices.SortStableFunc(c.members, func(a, b *found) int { return strings.Compare(a.Name(), b.Name()) })
	isSecure := func(m *found) bool { return strings.HasPrefix(m.listed.PeerURLs[0], "https:") }
	c.secure = isSecure(c.members[0])
	known := slices.MaxFunc(c.members, func(a, b *found) int { return a.version.Compare(b.version) }).version
	return site.ForEach(c.members, func(m *found) error {
		if isSecure(m) != c.secure {
			return change.Refuse("its peer URL is %s, and that of %s is %s. An etcd_cluster has TLS between all members, or none",
				m.listed.PeerURLs[0], c.members[0].Name(), c.members[0].listed.PeerURLs[0])
		}
		if programs := m.Programs(); m.PID == 0 && programs != nil {
			installed, err := m.host.Site.Binary.Inspect(ctx, programs.Server)
			if host.UnlessAbsent(err) != nil {
				return err
			}
			m.version = installed.Version
		}
		m.version = cmp.Or(m.version, known)
		return spec.CheckVersion(m.version)
	})
}

func (c *cluster) readAuth(ctx context.Context) {
	for _, m := range c.running() {
		client, err := etcd.Open(m.access.Client)
		if err != nil {
			continue
		}
		on, err := client.AuthEnabled(ctx)
		client.Close()
		if err == nil {
			c.auth = &on
			return
		}
	}
}
