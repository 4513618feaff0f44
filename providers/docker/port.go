package docker

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/docker/go-connections/nat"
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
		spec = map[string]string{"4": "0.0.0.0:", "6": "[::]:"}[m[3]] + m[1] + ":" + m[4] + "/" + m[2]
	}
	mappings, err := nat.ParsePortSpec(spec)
	if err != nil || slices.ContainsFunc(mappings, func(m nat.PortMapping) bool { return m.Port.Int() == 0 }) {
		return nil, fmt.Errorf(`%q is not a port to publish: write [IP:]HOST_PORT:CONTAINER_PORT with ports from 1 to 65535, such as "2379:2379"`, text)
	}
	return mappings, nil
}

// A Binding is a TCP port of a container, published on its host.
type Binding struct {
	// HostIP is empty for every address.
	HostIP string
	// HostPort is 0 where the engine is yet to choose it.
	HostPort, ContainerPort int
}

// Bindings returns the TCP ports that the valid entries publish.
func Bindings(ports []string) (all []Binding) {
	for _, text := range ports {
		mappings, _ := parsePort(text)
		for _, m := range mappings {
			if m.Port.Proto() == "tcp" {
				fixed, _ := strconv.Atoi(m.Binding.HostPort)
				all = append(all, Binding{HostIP: m.Binding.HostIP, HostPort: fixed, ContainerPort: m.Port.Int()})
			}
		}
	}
	return all
}

// HostPorts returns the host's TCP ports that the entries take, sorted and each
// once. It leaves out those that the engine chooses.
func HostPorts(ports []string) (taken []int) {
	for _, b := range Bindings(ports) {
		if b.HostPort != 0 {
			taken = append(taken, b.HostPort)
		}
	}
	slices.Sort(taken)
	return slices.Compact(taken)
}
