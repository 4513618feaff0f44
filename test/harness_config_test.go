package test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform/test/rig"
)

// A member says where one etcd listens.
type member struct {
	name, ip             string
	clientPort, peerPort int
	// host is nil on this machine.
	host *rig.Host
}

func (m member) clientURL() string { return fmt.Sprintf("http://%s:%d", m.ip, m.clientPort) }
func (m member) peerURL() string   { return fmt.Sprintf("http://%s:%d", m.ip, m.peerPort) }
func (m member) address() string   { return "etcd_service." + m.name }
func (m member) unit() string      { return "etcd-" + m.name + ".service" }
func (m member) dataDir() string   { return "/var/lib/etcd/" + m.name }

// members are one cluster.
type members []member

// membersOn returns n members on one host's loopback, with the names and ports of examples/three-nodes.
func membersOn(h *rig.Host, n int) members {
	var all members
	for i := range n {
		all = append(all, member{fmt.Sprint("etcd", i), "127.0.0.1", 2379 + 1000*i, 2380 + 1000*i, h})
	}
	return all
}

// membersAt is membersOn at the host's own address, where the operator reaches them too.
func membersAt(h *rig.Host, n int) members {
	all := membersOn(h, n)
	for i := range all {
		all[i].ip = h.Address
	}
	return all
}

// membersAcross returns one member on each host.
func membersAcross(hosts []*rig.Host) members {
	var all members
	for i, h := range hosts {
		all = append(all, member{fmt.Sprint("etcd", i), h.Address, 2379, 2380, h})
	}
	return all
}

// freeMembers returns n members on this machine's loopback.
func freeMembers(t *testing.T, n int) members {
	t.Helper()
	ports := rig.FreePorts(t, 2*n)
	var all members
	for i := range n {
		all = append(all, member{fmt.Sprint("etcd", i), "127.0.0.1", ports[2*i], ports[2*i+1], nil})
	}
	return all
}

// service returns the block of member i, with more attributes.
func (ms members) service(i int, attributes ...string) string {
	var peers []string
	for _, m := range ms {
		peers = append(peers, m.name+"="+m.peerURL())
	}
	return block("etcd_service", ms[i].name, append([]string{
		set("listen_client_urls", ms[i].clientURL()),
		set("advertise_client_urls", ms[i].clientURL()),
		set("listen_peer_urls", ms[i].peerURL()),
		set("initial_advertise_peer_urls", ms[i].peerURL()),
		set("initial_cluster", strings.Join(peers, ",")),
	}, attributes...)...)
}

// services returns the blocks of all members.
func (ms members) services(attributes ...string) string {
	var blocks strings.Builder
	for i := range ms {
		blocks.WriteString(ms.service(i, attributes...))
	}
	return blocks.String()
}

func (ms members) endpoints() []string {
	var urls []string
	for _, m := range ms {
		urls = append(urls, m.clientURL())
	}
	return urls
}

// key returns an etcd_key block that connects to these members.
func (ms members) key(label string, attributes ...string) string {
	endpoints := `endpoints = ["` + strings.Join(ms.endpoints(), `", "`) + `"]`
	return block("etcd_key", label, append([]string{endpoints}, attributes...)...)
}

func block(kind, label string, lines ...string) string {
	return fmt.Sprintf("%s %s {\n  %s\n}\n", kind, quote(label), strings.Join(lines, "\n  "))
}

// set returns an attribute whose value is exactly that text.
func set(name, text string) string { return name + " = " + quote(text) }

func quote(text string) string {
	return string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes())
}

func example(t *testing.T, name string) string {
	t.Helper()
	return string(readFile(t, filepath.Join("..", "examples", name, "main.hcl")))
}
