package spec

import (
	"cmp"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/transport"
)

// Cluster is an etcd_cluster block.
type Cluster struct {
	Name string
	// Adopt is the ID of another tool's cluster whose members may be taken over, in hexadecimal, or empty.
	Adopt          string
	AllowDowngrade bool
	TLS            TLS
	Maintenance    Maintenance
	Members        []*ClusterMember
}

// ClusterMember is a member block, with the cluster's attributes merged in.
type ClusterMember struct {
	Spec Member
	// Address is where peers and clients reach the member.
	Address string
	// ListenAddress is the IP address that etcd listens on, or empty to follow Address.
	ListenAddress        string
	ClientPort, PeerPort int
	// Loopback adds a client listener on 127.0.0.1, for programs on the same host.
	Loopback bool
}

func (m *ClusterMember) URL(secure bool, address string, port int) string {
	scheme := "http://"
	if secure {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(address, strconv.Itoa(port))
}

// PeerURL is the member's identity in the member list.
func (m *ClusterMember) PeerURL(secure bool) string { return m.URL(secure, m.Address, m.PeerPort) }

// Bridged reports whether the member runs in a network of its own.
func (m *ClusterMember) Bridged() bool { return cmp.Or(m.Spec.Container.NetworkMode, "host") != "host" }

// Settings are those of a member that has joined. Its list names no other
// member, so on an empty directory it can neither create nor join anything, and
// it does not change when the others do.
func (m *ClusterMember) Settings(stage transport.Stage, layout host.Layout) flags.Settings {
	secure := stage != transport.Plain
	listen := cmp.Or(m.ListenAddress, m.Address)
	// etcd binds only IP addresses, and a container does not have its host's.
	if _, err := netip.ParseAddr(listen); err != nil || m.Bridged() {
		listen = "0.0.0.0"
	}
	clients := m.URL(secure, listen, m.ClientPort)
	if m.Loopback && !IsLoopback(clients) {
		clients += "," + m.URL(secure, "127.0.0.1", m.ClientPort)
	}
	own := m.Spec.Settings
	s := flags.Settings{}.
		With("listen_client_urls", clients).
		With("advertise_client_urls", m.URL(secure, m.Address, m.ClientPort)).
		With("listen_peer_urls", m.URL(secure, listen, m.PeerPort)).
		With("initial_advertise_peer_urls", m.PeerURL(secure)).
		With("initial_cluster", m.Spec.Name+"="+m.PeerURL(secure)).
		With("initial_cluster_state", "existing")
	if !own.Has("auto_compaction_retention") && own.Text("auto_compaction_mode") != "revision" {
		s = s.With("auto_compaction_mode", "periodic").With("auto_compaction_retention", "1h")
	}
	if secure {
		s = m.withCertificates(s, layout)
	}
	return atStage(s.Merge(own), stage, Sides[ClientSide].BroughtBy(own) && own.Has("listen_client_urls"))
}

// withCertificates requires a certificate on both ports, and names etcdform's files unless the member has its own.
func (m *ClusterMember) withCertificates(s flags.Settings, layout host.Layout) flags.Settings {
	dir := PKIDir(layout, m.Spec.Name)
	for _, side := range Sides {
		s = s.With(side.Prefix+"client_cert_auth", "true")
		if !side.BroughtBy(m.Spec.Settings) {
			s = s.With(side.Prefix+"cert_file", path.Join(dir, CurrentLink, side.LeafFile+".crt")).
				With(side.Prefix+"key_file", path.Join(dir, CurrentLink, side.LeafFile+".key")).
				With(side.Prefix+"trusted_ca_file", path.Join(dir, side.CAFile+".crt"))
		}
	}
	return s
}

// atStage turns https URLs into the URLs of a stage on the way to https. With ownClientTLS, the client port is always https.
func atStage(s flags.Settings, stage transport.Stage, ownClientTLS bool) flags.Settings {
	plain := func(name string) string { return strings.ReplaceAll(s.Text(name), "https://", "http://") }
	switch {
	case stage == transport.Mixed && !ownClientTLS:
		// One port serves both. etcdform itself uses the first URL.
		urls := s.List("listen_client_urls")
		for _, url := range strings.Split(plain("listen_client_urls"), ",") {
			if !slices.Contains(urls, url) {
				urls = append(urls, url)
			}
		}
		return s.With("listen_client_urls", strings.Join(urls, ","))
	case stage == transport.Prepared:
		names := []string{"listen_peer_urls", "initial_advertise_peer_urls", "initial_cluster"}
		if !ownClientTLS {
			names = append(names, "listen_client_urls", "advertise_client_urls")
		}
		for _, name := range names {
			s = s.With(name, plain(name))
		}
	}
	return s
}

// StageOf returns the stage of a member with these settings.
func StageOf(s flags.Settings) transport.Stage {
	has := func(name, scheme string) bool {
		return slices.ContainsFunc(s.URLs(name), func(url string) bool { return strings.HasPrefix(url, scheme+"://") })
	}
	switch {
	case !s.Has("peer_cert_file") || !s.Has("peer_trusted_ca_file"):
		return transport.Plain
	case !has("initial_advertise_peer_urls", "https") || !has("listen_client_urls", "https"):
		return transport.Prepared
	case has("listen_client_urls", "http"):
		return transport.Mixed
	}
	return transport.Secure
}

// InitialMembers is the initial_cluster of a new cluster.
func InitialMembers(members []*ClusterMember, secure bool) string {
	entries := make([]string, len(members))
	for i, m := range members {
		entries[i] = m.Spec.Name + "=" + m.PeerURL(secure)
	}
	slices.Sort(entries)
	return strings.Join(entries, ",")
}

// BootstrapSettings turn a member's settings into those for a new cluster.
func BootstrapSettings(s flags.Settings, initialCluster, token string) flags.Settings {
	return s.With("initial_cluster", initialCluster).With("initial_cluster_state", "new").With("initial_cluster_token", token)
}

// oldestEtcd is the first release with learners.
var oldestEtcd = semver.Version{Major: 3, Minor: 4}

// CheckVersion refuses an etcd that a cluster cannot be managed on.
func CheckVersion(v semver.Version) error {
	if v.LessThan(oldestEtcd) {
		return change.Refuse("a cluster needs etcd 3.4 or later, which has learners; for %s use etcd_service", v)
	}
	return nil
}
