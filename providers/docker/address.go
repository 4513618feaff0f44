package docker

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"

	"github.com/docker/go-connections/nat"
)

// Address implements providers.Isolation.
func (m *Manager) Address(ctx context.Context, listen string, names ...string) (string, error) {
	_, port, err := net.SplitHostPort(listen)
	if err != nil {
		return "", err
	}
	for _, name := range names {
		if c, err := m.engine.inspect(ctx, name); err != nil {
			return "", err
		} else if c.running() && c.HostConfig.NetworkMode == hostNetwork {
			return listen, nil
		} else if c.running() {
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
		if loopback, ok := map[string]string{"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}[ip]; ok {
			ip = loopback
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
