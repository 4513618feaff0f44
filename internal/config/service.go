package config

import (
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/resources"
)

type service struct {
	*resource
	spec   member.Spec
	action string
}

func decodeService(manager string) func(*reader) {
	return func(r *reader) {
		s := &service{resource: r.resource(), spec: r.member(manager)}
		actions := r.serviceActions()
		s.spec.MayInstall = slices.Contains(actions, resources.ActionCreate) && s.spec.InstallMethod != providers.None
		s.action = resources.ActionCreate
		for _, action := range actions {
			// A restart also starts, and a start after a stop is one.
			switch {
			case action == resources.ActionStart && (s.action == resources.ActionStop || s.action == resources.ActionRestart):
				s.action = resources.ActionRestart
			case action != resources.ActionCreate:
				s.action = action
			}
		}
		if s.action == resources.ActionDelete {
			s.spec.MayInstall = r.block.Type == "etcd_service" && s.spec.InstallMethod != providers.None
		}
		if s.spec.InstallMethod == providers.None {
			for _, name := range []string{"source", "checksum", "mirror", "bin_dir"} {
				if r.has(name) {
					r.errorf(name, "Nothing is installed", `%s has no effect with install_method = "none".`, name)
				}
			}
		}
		r.checkSettings(s.spec, s.spec.Settings)
		r.config.services = append(r.config.services, s)
	}
}

func (r *reader) serviceActions() []string {
	known := []string{resources.ActionStart, resources.ActionStop, resources.ActionRestart, resources.ActionDelete}
	actions := []string{resources.ActionStart}
	if r.block.Type == "etcd_service" {
		known = slices.Insert(known, 0, resources.ActionCreate)
		actions = []string{resources.ActionCreate, resources.ActionStart}
	}
	if !r.has("action") {
		return actions
	}
	actions = r.list("action")
	if len(actions) == 0 {
		r.invalid("action", "action must name at least one of: %s.", strings.Join(known, ", "))
	}
	for i, action := range actions {
		if r.oneOf("action", action, known) && action == resources.ActionDelete && i < len(actions)-1 {
			r.invalid("action", "Nothing can follow delete: the member would be removed and made again on every run.")
		}
	}
	return actions
}

func (s *service) runs() bool {
	return s.action == resources.ActionStart || s.action == resources.ActionRestart
}

// clusterMarks are what two services of one cluster have in common.
func (s *service) clusterMarks() (marks []string) {
	settings := s.spec.Settings
	urls := member.URLs(settings, "initial_advertise_peer_urls")
	for _, m := range member.Configured(settings) {
		urls = append(urls, m.PeerURLs...)
	}
	for _, u := range urls {
		if member.IsLoopback(u) {
			u = s.on + " " + u
		}
		marks = append(marks, u)
	}
	for _, name := range []string{"discovery", "discovery_token", "discovery_srv"} {
		if settings.Has(name) {
			marks = append(marks, name+" "+settings.Text(name)+" "+settings.Text("discovery_srv_name"))
		}
	}
	return marks
}

// groupServices splits services into clusters, keeping their order.
func groupServices(services []*service) (groups [][]*service) {
	group := make([]int, len(services))
	first := map[string]int{}
	for i, s := range services {
		group[i] = i
		for _, mark := range s.clusterMarks() {
			j, seen := first[mark]
			if !seen {
				first[mark] = i
				continue
			}
			from, to := max(group[i], group[j]), min(group[i], group[j])
			for k := range i + 1 {
				if group[k] == from {
					group[k] = to
				}
			}
		}
	}
	groups = make([][]*service, len(services))
	for i, s := range services {
		groups[group[i]] = append(groups[group[i]], s)
	}
	return slices.DeleteFunc(groups, func(g []*service) bool { return len(g) == 0 })
}

func (s *service) named(name string) bool {
	return name == s.spec.Name || name == s.Address || name == s.spec.NodeName()
}

func (r *Run) addServices() {
	installations := slices.Clone(r.nodes)
	covered := slices.DeleteFunc(slices.Clone(r.config.services), func(s *service) bool { return !r.covers(s.resource) })
	for _, group := range groupServices(covered) {
		services := &resources.Services{}
		node := r.addNode(services)
		for _, s := range group {
			site, spec := r.site(s.on), s.spec
			spec.Machine, spec.Declared = site.Machine, site.Installations
			site.Leave(spec.Name)
			r.managed[s.on] = true
			if s.action == resources.ActionDelete {
				site.Deleted = append(site.Deleted, spec.Name)
			}
			services.Members = append(services.Members, &resources.Service{
				Address: s.Address, Spec: &spec, Site: site, Action: s.action, IgnoreFailure: s.IgnoreFailure,
				Refound: slices.ContainsFunc(r.options.Refound, s.named),
			})
			block := r.block(s.resource)
			block.Needs = slices.Concat(block.Needs, r.config.installationsFor(s.on, &s.spec, s.resource))
			node.Blocks = append(node.Blocks, block)
		}
		// An installation is deleted once the members have left it.
		for _, i := range installations {
			if i.Resource.(*resources.Installation).Delete {
				i.After = append(i.After, node)
			}
		}
		r.servers = append(r.servers, server{node: node, resource: services, services: group})
	}
}
