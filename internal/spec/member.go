// Package spec holds the desired state as plain values. Package config makes them from the files, and nothing changes
// them afterwards.
package spec

import (
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/go-semver/semver"
	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/providers"
)

// Member is what the files say of one member.
type Member struct {
	// Name is the member's name in paths; etcd's own is among the Settings.
	Name string
	// Cluster is the etcd_cluster that the member belongs to, if any.
	Cluster string
	// Adopt is that cluster's.
	Adopt string
	// AllowMove is that cluster's too.
	AllowMove bool
	// Host is the address of the member's host block, or empty for this machine.
	Host  string
	Range hcl.Range

	InstallMethod, Manager string
	Installation           providers.Installation
	// Installations are the installation blocks for the member's host.
	Installations []Installation
	// MayInstall is false when the member must find its etcd there.
	MayInstall bool
	// Program is an etcd that etcdform does not manage.
	Program string

	Settings flags.Settings
	// Sensitive names the settings whose values come from sensitive variables.
	Sensitive  []string
	ConfigFile string
	ExtraFlags []string
	// Env is in NAME=VALUE form, sorted.
	Env []string

	// RunUser is empty for the default.
	RunUser            string
	DefaultServiceName bool
	UnitOptions        []providers.UnitOption

	ContainerName, HostDataPath string
	Container                   providers.Container

	Timeout     time.Duration
	AutoRestart bool
	Login       Login
}

// Installation is an installation block.
type Installation struct {
	Address, Method string
	providers.Installation
}

func (d Installation) Offers(v *semver.Version) bool {
	return v == nil || (d.Version != nil && *d.Version == *v)
}

// Login is how etcdform itself gets in. The files are on the member's host.
type Login struct {
	CertFile, KeyFile  string
	Username, Password string
	// Fallbacks are as in etcd.Endpoint.
	Fallbacks []etcd.Login
}

// Unit is the name of the member's unit or container.
func (s *Member) Unit() string {
	switch {
	case s.ContainerName != "":
		return s.ContainerName
	case s.DefaultServiceName:
		return "etcd"
	}
	return "etcd-" + s.Name
}

// NodeName is etcd's name for the member.
func (s *Member) NodeName() string { return s.Settings.Text("name") }

// The actions of a service.
const (
	ActionCreate  = "create"
	ActionStart   = "start"
	ActionStop    = "stop"
	ActionRestart = "restart"
	ActionDelete  = "delete"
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
