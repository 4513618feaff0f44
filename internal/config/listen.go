package config

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"github.com/etcdform/etcdform/internal/spec"
)

// listen decodes where a cluster's member listens. A container with its own network publishes its ports there.
func (r *reader) listen(m *spec.ClusterMember) {
	if r.known("listen_address") != nil {
		ip, err := netip.ParseAddr(r.text("listen_address"))
		switch {
		case err != nil || ip.Zone() != "":
			r.invalid("listen_address", `listen_address takes one of the host's IP addresses, or "0.0.0.0" for all of them.`)
		case r.has("listen_client_urls") && r.has("listen_peer_urls"):
			r.errorf("listen_address", "Conflicting attributes", "With both listen_client_urls and listen_peer_urls, listen_address has no effect.")
		default:
			m.ListenAddress = ip.Unmap().String()
		}
	}
	if !m.Bridged() {
		return
	}
	r.exclusive("port", "listen_address")
	if len(m.Spec.Container.Ports) > 0 {
		return
	}
	for _, port := range []int{m.ClientPort, m.PeerPort} {
		published := strconv.Itoa(port)
		if m.ListenAddress != "" {
			published = net.JoinHostPort(m.ListenAddress, published)
		}
		m.Spec.Container.Ports = append(m.Spec.Container.Ports, fmt.Sprintf("%s:%d", published, port))
	}
}
