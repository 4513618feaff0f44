package config

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/spec"
)

// An index finds servers and installations without a search through all of them. It is made once every block is decoded.
type index struct {
	// servers has the clusters, and then the groups of services.
	servers []Server
	// serversAt has positions in servers.
	serversAt map[serverAddress][]int
	// installationsOn is by the address of a host.
	installationsOn map[string][]*Installation
}

// A serverAddress is either an advertised HOST:PORT, or a port that a member listens on and the address of its host block.
type serverAddress struct{ advertised, port, host string }

func newIndex(c *Config) index {
	x := index{serversAt: map[serverAddress][]int{}, installationsOn: map[string][]*Installation{}}
	for _, i := range c.Installations {
		x.installationsOn[i.Host] = append(x.installationsOn[i.Host], i)
	}
	for _, cluster := range c.Clusters {
		x.servers = append(x.servers, Server{Cluster: cluster})
		for _, m := range cluster.Spec.Members {
			x.addMember(m.Spec.Host, m.Settings(cluster.Spec.TLS.Goal(), host.Layout{}))
		}
	}
	for _, services := range GroupServices(c.Services) {
		x.servers = append(x.servers, Server{Services: services})
		for _, s := range services {
			x.addMember(s.Host, s.Spec.Settings)
		}
	}
	return x
}

// addMember adds the addresses of a member of the last server.
func (x *index) addMember(on string, settings flags.Settings) {
	add := func(at serverAddress) { x.serversAt[at] = append(x.serversAt[at], len(x.servers)-1) }
	for _, advertised := range settings.URLs("advertise_client_urls") {
		_, address, _ := strings.Cut(advertised, "://")
		add(advertisedAt(advertised, address, on))
	}
	for _, l := range spec.Listeners(settings) {
		add(serverAddress{port: strconv.Itoa(l.Port), host: on})
	}
}

// advertisedAt includes the host for a loopback URL, which means another machine on every host.
func advertisedAt(raw, address, on string) serverAddress {
	if spec.IsLoopback(raw) {
		return serverAddress{advertised: address, host: on}
	}
	return serverAddress{advertised: address}
}

// candidates returns, in order, the servers that a connection's URLs could lead to.
func (x *index) candidates(via Connection) (servers []Server) {
	var positions []int
	for raw := range strings.SplitSeq(via.URLs, ",") {
		if u, err := url.Parse(raw); err == nil && u.Host != "" {
			positions = slices.Concat(positions, x.serversAt[advertisedAt(raw, u.Host, via.Host)], x.serversAt[serverAddress{port: u.Port(), host: via.Host}])
		}
	}
	slices.Sort(positions)
	for _, position := range slices.Compact(positions) {
		servers = append(servers, x.servers[position])
	}
	return servers
}
