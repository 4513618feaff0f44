package spec

import (
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
)

// IsLoopback reports whether a URL means a different machine on every host.
func IsLoopback(raw string) bool {
	u, err := url.Parse(raw)
	if err != nil || strings.HasPrefix(u.Scheme, "unix") {
		return true
	}
	ip, err := netip.ParseAddr(u.Hostname())
	return u.Hostname() == "localhost" || (err == nil && (ip.IsLoopback() || ip.IsUnspecified()))
}

// IsProxy reports whether the settings make a v2 proxy, which is no member and
// has no data.
func IsProxy(s flags.Settings) bool { return s.Has("proxy") && s.Text("proxy") != "off" }

// Listener is a TCP address that etcd binds.
type Listener struct {
	Setting string
	IP      netip.Addr
	Port    int
}

func (l Listener) String() string { return net.JoinHostPort(l.IP.String(), strconv.Itoa(l.Port)) }

// Overlaps reports whether the two cannot both be bound.
func (l Listener) Overlaps(other Listener) bool {
	return l.Port == other.Port && (l.IP == other.IP || l.IP.IsUnspecified() || other.IP.IsUnspecified())
}

// PortAttributes has, for each listen setting that a cluster derives, the attribute that chooses its port.
var PortAttributes = map[string]string{"listen_client_urls": "client_port", "listen_peer_urls": "peer_port"}

// Listeners returns every TCP address that the settings bind.
func Listeners(s flags.Settings) (all []Listener) {
	for _, name := range []string{"listen_client_urls", "listen_peer_urls", "listen_metrics_urls", "listen_client_http_urls"} {
		if name == "listen_peer_urls" && IsProxy(s) {
			continue
		}
		for _, raw := range s.URLs(name) {
			u, err := url.Parse(raw)
			if err != nil || !strings.HasPrefix(u.Scheme, "http") {
				continue
			}
			port, _ := strconv.Atoi(u.Port())
			ip, err := netip.ParseAddr(u.Hostname())
			if u.Hostname() == "" {
				ip = netip.IPv4Unspecified()
			} else if err != nil {
				ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
			}
			all = append(all, Listener{Setting: name, IP: ip.Unmap(), Port: port})
		}
	}
	return all
}

// InitialCluster returns the members that the settings name in initial_cluster.
func InitialCluster(s flags.Settings) (members []etcd.ListedMember) {
	for _, entry := range s.List("initial_cluster") {
		name, peerURL, _ := strings.Cut(entry, "=")
		if at := slices.IndexFunc(members, func(m etcd.ListedMember) bool { return m.Name == name }); at >= 0 {
			members[at].PeerURLs = append(members[at].PeerURLs, peerURL)
		} else {
			members = append(members, etcd.ListedMember{Name: name, PeerURLs: []string{peerURL}})
		}
	}
	return members
}
