package config

import (
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/config/schema"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// Service is an etcd_service block, or an etcd_service_manager of any type.
type Service struct {
	*Block
	Spec   spec.Member
	Action string
}

func decodeService(manager string) func(*reader) {
	return func(r *reader) {
		s := &Service{Block: r.resource(), Spec: r.member(manager)}
		actions := r.serviceActions()
		s.Spec.MayInstall = slices.Contains(actions, spec.ActionCreate) && s.Spec.InstallMethod != providers.None
		s.Action = spec.ActionCreate
		for _, action := range actions {
			// A start after a stop or a restart amounts to a restart.
			switch {
			case action == spec.ActionStart && (s.Action == spec.ActionStop || s.Action == spec.ActionRestart):
				s.Action = spec.ActionRestart
			case action != spec.ActionCreate:
				s.Action = action
			}
		}
		if s.Action == spec.ActionDelete {
			s.Spec.MayInstall = r.block.Type == "etcd_service" && s.Spec.InstallMethod != providers.None
		}
		if s.Spec.InstallMethod == providers.None {
			for _, name := range schema.Download.Names() {
				if r.has(name) {
					r.errorf(name, "Nothing is installed", `%s has no effect with install_method = "none".`, name)
				}
			}
		}
		r.checkSettings(s.Spec, s.Spec.Settings)
		r.config.Services = append(r.config.Services, s)
	}
}

func (r *reader) serviceActions() []string {
	actions := r.list("action")
	if len(actions) == 0 {
		r.invalid("action", "action must name at least one of: %s.", strings.Join(r.table["action"].Type.Choices, ", "))
	}
	for i, action := range actions {
		if r.oneOf("action", action) && action == spec.ActionDelete && i < len(actions)-1 {
			r.invalid("action", "Nothing can follow delete: the member would be removed and made again on every run.")
		}
	}
	return actions
}

// Runs reports whether the action leaves the member running.
func (s *Service) Runs() bool {
	return s.Action == spec.ActionStart || s.Action == spec.ActionRestart
}

// clusterIdentifiers are the peer URLs and discovery settings that two services of one cluster have in common.
func (s *Service) clusterIdentifiers() (ids []string) {
	settings := s.Spec.Settings
	urls := settings.URLs("initial_advertise_peer_urls")
	for _, m := range spec.InitialCluster(settings) {
		urls = append(urls, m.PeerURLs...)
	}
	for _, u := range urls {
		if spec.IsLoopback(u) {
			u = s.Host + " " + u
		}
		ids = append(ids, u)
	}
	for _, name := range []string{"discovery", "discovery_token", "discovery_srv"} {
		if settings.Has(name) {
			ids = append(ids, name+" "+settings.Text(name)+" "+settings.Text("discovery_srv_name"))
		}
	}
	return ids
}

// GroupServices splits services into clusters, keeping their order.
func GroupServices(services []*Service) (groups [][]*Service) {
	group := make([]int, len(services))
	first := map[string]int{}
	for i, s := range services {
		group[i] = i
		for _, id := range s.clusterIdentifiers() {
			j, seen := first[id]
			if !seen {
				first[id] = i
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
	groups = make([][]*Service, len(services))
	for i, s := range services {
		groups[group[i]] = append(groups[group[i]], s)
	}
	return slices.DeleteFunc(groups, func(g []*Service) bool { return len(g) == 0 })
}

// Named reports whether name is the name, the address or the node_name of the service.
func (s *Service) Named(name string) bool {
	return name == s.Spec.Name || name == s.Address || name == s.Spec.NodeName()
}
