package docker

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"

	"github.com/docker/go-connections/nat"

	"github.com/etcdform/etcdform/providers"
)

// cookbookPort has the protocol, and perhaps an IP version, on the host's side.
var cookbookPort = regexp.MustCompile(`^([\d-]+)/(tcp|udp)([46]?):([\d-]+)$`)

// CheckPort accepts the short forms of `docker run --publish`, and the cookbook's
// 2379/tcp4:2379.
func CheckPort(text string) error {
	_, err := parsePort(text)
	return err
}

func parsePort(text string) ([]nat.PortMapping, error) {
	spec := text
	if m := cookbookPort.FindStringSubmatch(text); m != nil {
		hostPort, protocol, ipVersion, port := m[1], m[2], m[3], m[4]
		spec = hostPort + ":" + port + "/" + protocol
		switch ipVersion {
		case "4":
			spec = "0.0.0.0:" + spec
		case "6":
			spec = "[::]:" + spec
		}
	}
	mappings, err := nat.ParsePortSpec(spec)
	if err != nil || slices.ContainsFunc(mappings, func(m nat.PortMapping) bool { return m.Port.Int() == 0 }) {
		return nil, fmt.Errorf(`%q is not a port to publish: write [IP:]HOST_PORT:CONTAINER_PORT with ports from 1 to 65535, such as "2379:2379"`, text)
	}
	return mappings, nil
}

func (m *Manager) Published(c providers.Container) []netip.AddrPort { return hostAddresses(c.Ports) }

// hostAddresses skips invalid entries, and the ports that the engine chooses.
func hostAddresses(ports []string) (all []netip.AddrPort) {
	for _, text := range ports {
		mappings, _ := parsePort(text)
		for _, m := range mappings {
			ip, err := netip.ParseAddr(m.Binding.HostIP)
			if err != nil {
				ip = netip.IPv4Unspecified()
			}
			if port, _ := strconv.Atoi(m.Binding.HostPort); port != 0 && m.Port.Proto() == "tcp" {
				all = append(all, netip.AddrPortFrom(ip.Unmap(), uint16(port)))
			}
		}
	}
	return all
}

// HostPorts returns the host's TCP ports that the entries take, sorted and each
// once. It leaves out those that the engine chooses.
func HostPorts(ports []string) (taken []int) {
	for _, address := range hostAddresses(ports) {
		taken = append(taken, int(address.Port()))
	}
	slices.Sort(taken)
	return slices.Compact(taken)
}

func (m *Manager) Address(ctx context.Context, listen string, names ...string) (string, error) {
	_, port, err := net.SplitHostPort(listen)
	if err != nil {
		return "", err
	}
	for _, name := range names {
		switch c, err := m.engine.inspect(ctx, name); {
		case err != nil:
			return "", err
		case c.running() && c.HostConfig.NetworkMode == hostNetwork:
			return listen, nil
		case c.running():
			return c.address(port)
		}
	}
	return "", fmt.Errorf("the container %s is not running", names[0])
}

// address prefers a published port, since a rootless engine's networks cannot be
// reached from the host.
func (c *inspected) address(port string) (string, error) {
	if bindings := c.NetworkSettings.Ports[nat.Port(port+"/tcp")]; len(bindings) > 0 {
		ip := bindings[0].HostIP
		switch ip {
		case "", "0.0.0.0":
			ip = "127.0.0.1"
		case "::":
			ip = "::1"
		}
		return net.JoinHostPort(ip, bindings[0].HostPort), nil
	}
	for _, name := range slices.Sorted(maps.Keys(c.NetworkSettings.Networks)) {
		if ip := c.NetworkSettings.Networks[name].IPAddress; ip != "" {
			return net.JoinHostPort(ip, port), nil
		}
	}
	return "", fmt.Errorf("the container %s has no address, and does not publish port %s", c.Name[1:], port)
}
