package cluster

import (
	"cmp"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/resources"
)

// Member is a member block, with the cluster's attributes merged in.
type Member struct {
	Spec member.Spec
	Site *resources.Site
	// Address is where peers and clients reach the member.
	Address              string
	ClientPort, PeerPort int
	// Loopback adds a client listener on 127.0.0.1, for programs on the same host.
	Loopback bool
}

func (m *Member) url(secure bool, address string, port int) string {
	scheme := "http://"
	if secure {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(address, strconv.Itoa(port))
}

// PeerURL is the member's identity in the member list.
func (m *Member) PeerURL(secure bool) string { return m.url(secure, m.Address, m.PeerPort) }

// Bridged reports whether the member runs in a network of its own.
func (m *Member) Bridged() bool { return cmp.Or(m.Spec.Container.NetworkMode, "host") != "host" }

// Settings are those of a member that has joined. Its list names no other
// member, so on an empty directory it can neither found nor join anything, and
// it does not change when the others do.
func (m *Member) Settings(secure bool, layout host.Layout) flags.Settings {
	listen := m.Address
	// etcd binds only IP addresses, and a container does not have its host's.
	if _, err := netip.ParseAddr(listen); err != nil || m.Bridged() {
		listen = "0.0.0.0"
	}
	clients := m.url(secure, listen, m.ClientPort)
	if m.Loopback && !member.IsLoopback(clients) {
		clients += "," + m.url(secure, "127.0.0.1", m.ClientPort)
	}
	own := m.Spec.Settings
	s := flags.Settings{}.
		With("listen_client_urls", clients).
		With("advertise_client_urls", m.url(secure, m.Address, m.ClientPort)).
		With("listen_peer_urls", m.url(secure, listen, m.PeerPort)).
		With("initial_advertise_peer_urls", m.PeerURL(secure)).
		With("initial_cluster", m.Spec.Name+"="+m.PeerURL(secure)).
		With("initial_cluster_state", "existing")
	if !own.Has("auto_compaction_retention") && own.Text("auto_compaction_mode") != "revision" {
		s = s.With("auto_compaction_mode", "periodic").With("auto_compaction_retention", "1h")
	}
	for _, side := range sides {
		if !secure {
			break
		}
		s = s.With(side.prefix+"client_cert_auth", "true")
		if !side.broughtBy(own) {
			dir := pkiDir(layout, m.Spec.Name)
			s = s.With(side.prefix+"cert_file", path.Join(dir, currentLink, side.leaf+".crt")).
				With(side.prefix+"key_file", path.Join(dir, currentLink, side.leaf+".key")).
				With(side.prefix+"trusted_ca_file", path.Join(dir, side.ca+".crt"))
		}
	}
	return s.Merge(own)
}

// Founders is the initial_cluster of a new cluster.
func Founders(members []*Member, secure bool) string {
	entries := make([]string, len(members))
	for i, m := range members {
		entries[i] = m.Spec.Name + "=" + m.PeerURL(secure)
	}
	slices.Sort(entries)
	return strings.Join(entries, ",")
}

// FoundingSettings turn a member's settings into a founder's.
func FoundingSettings(s flags.Settings, founders, token string) flags.Settings {
	return s.With("initial_cluster", founders).With("initial_cluster_state", "new").With("initial_cluster_token", token)
}
