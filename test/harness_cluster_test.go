package test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/rig"
)

const (
	mainCluster = "etcd_cluster.main"
	// inCluster connects a key or a certificate to the cluster.
	inCluster = "cluster = " + mainCluster
)

// overSSH is inLab for an operator whose ~/.ssh logs in as user, and knows the hosts that the lab has now.
func overSSH(t *testing.T, lab *rig.Lab, user string) *operator {
	t.Helper()
	o := inLab(t, lab)
	o.trustHosts(lab)
	o.put(o.sshFile("config"), fmt.Appendf(nil, "Host *\n  User %s\n  IdentityFile %s\n", user, lab.KeyFile))
	return o
}

// trustHosts accepts the keys of the hosts that the lab has now.
func (o *operator) trustHosts(lab *rig.Lab) {
	o.t.Helper()
	o.put(o.sshFile("known_hosts"), readFile(o.t, lab.KnownHostsFile))
}

func (o *operator) sshFile(name string) string {
	return filepath.Join(filepath.Dir(o.dir), ".ssh", name)
}

// startOver gives every host a new disk, and loses the record.
func startOver(o *operator, lab *rig.Lab) {
	o.t.Helper()
	for _, h := range lab.Hosts {
		h.Fresh()
	}
	must(o.t, os.RemoveAll(filepath.Join(o.dir, ".etcdform")))
}

func on(h *rig.Host) string { return "on = host." + h.Name }

func hostBlock(h *rig.Host, attributes ...string) string {
	return block("host", h.Name, append([]string{set("address", h.Address)}, attributes...)...)
}

func hostBlocks(hosts []*rig.Host) string {
	var blocks strings.Builder
	for _, h := range hosts {
		blocks.WriteString(hostBlock(h))
	}
	return blocks.String()
}

// block returns a member block, with overrides.
func (m member) block(attributes ...string) string {
	var lines []string
	if m.host != nil {
		lines = append(lines, on(m.host))
	}
	if m.clientPort != 2379 || m.peerPort != 2380 {
		lines = append(lines, fmt.Sprint("client_port = ", m.clientPort), fmt.Sprint("peer_port = ", m.peerPort))
	}
	return block("member", m.name, append(lines, attributes...)...)
}

// cluster returns the etcd_cluster block of these members, with more attributes or blocks.
func (ms members) cluster(lines ...string) string {
	lines = slices.Clone(lines)
	for _, m := range ms {
		lines = append(lines, m.block())
	}
	return block("etcd_cluster", "main", lines...)
}

func tlsBlock(attributes ...string) string {
	return "tls {\n  " + strings.Join(attributes, "\n  ") + "\n}"
}

func (m member) secureURL() string { return fmt.Sprintf("https://%s:%d", m.ip, m.clientPort) }

// file returns the path of one of the member's certificates or keys on its host.
func (m member) file(name string) string { return "/etc/etcdform/" + m.name + "/" + name }

// secureClient is client for an etcd_cluster with generated CAs.
func (ms members) secureClient(t *testing.T) *clientv3.Client {
	t.Helper()
	return ms.clientWith(t, ms[0].authority("ca").login(t))
}

// clientWith connects to each of these members from its own host, and to any other from the first one's.
func (ms members) clientWith(t *testing.T, config *tls.Config) *clientv3.Client {
	t.Helper()
	var endpoints []string
	for _, m := range ms {
		endpoints = append(endpoints, m.secureURL())
	}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		i := slices.IndexFunc(ms, func(m member) bool { return strings.HasPrefix(address, m.ip+":") })
		return ms[max(i, 0)].host.Dial(ctx, network, address)
	}
	return rig.NewEtcdClient(t, dial, clientv3.Config{Endpoints: endpoints, TLS: config})
}

func (ms members) without(name string) members {
	return slices.DeleteFunc(slices.Clone(ms), func(m member) bool { return m.name == name })
}

func (ms members) pids() map[string]string {
	pids := map[string]string{}
	for _, m := range ms {
		pids[m.name] = m.pid()
	}
	return pids
}

func (ms members) leader(t *testing.T) member {
	t.Helper()
	c := ms.secureClient(t)
	return call(t, func(ctx context.Context) (member, error) {
		for _, m := range ms {
			if s, err := c.Status(ctx, m.secureURL()); err == nil && s.Leader == s.Header.MemberId {
				return m, nil
			}
		}
		return member{}, fmt.Errorf("none of %d members leads", len(ms))
	})
}

// An identity is what makes a cluster the same one as before.
type identity struct {
	ClusterID  uint64
	MemberIDs  map[string]uint64
	CA, PeerCA string
}

// identity also checks that each member serves a linearizable read, and that they all agree.
func (ms members) identity(t *testing.T) identity {
	t.Helper()
	var all []identity
	for i, m := range ms {
		c := ms[i : i+1].secureClient(t)
		all = append(all, identity{
			ClusterID: read(t, c, "/").Header.ClusterId,
			MemberIDs: memberIDs(t, c),
			CA:        string(m.authority("ca").cert),
			PeerCA:    string(m.authority("peer-ca").cert),
		})
		equal(t, "the cluster according to "+m.name, all[i], all[0])
	}
	return all[0]
}

// rememberCluster writes a key, and returns a check that it and the cluster's identity are still there.
func (ms members) rememberCluster(t *testing.T) func(*testing.T) {
	t.Helper()
	put(t, ms.secureClient(t), "/kept", "yes")
	before := ms.identity(t)
	return func(t *testing.T) {
		t.Helper()
		equal(t, "identity", ms.identity(t), before)
		equal(t, "/kept", get(t, ms.secureClient(t), "/kept"), "yes")
	}
}

// finishOnListed is finish over the members that the cluster lists now.
func (w *writer) finishOnListed() {
	w.t.Helper()
	list := call(w.t, func(ctx context.Context) (*clientv3.MemberListResponse, error) { return w.client.MemberList(ctx) })
	var endpoints []string
	for _, m := range list.Members {
		if m.IsLearner || len(m.ClientURLs) == 0 {
			w.t.Fatalf("member %x at %v has not finished joining", m.ID, m.PeerURLs)
		}
		endpoints = append(endpoints, m.ClientURLs[0])
	}
	w.client.SetEndpoints(endpoints...)
	w.finish()
}

// health maps each member in the output of status --json to its health.
func (r *result) health() map[string]string {
	r.t.Helper()
	var status struct {
		Clusters []struct {
			Members []struct{ Name, Health string }
		}
	}
	r.decode(&status)
	health := map[string]string{}
	for _, c := range status.Clusters {
		for _, m := range c.Members {
			health[m.Name] = m.Health
		}
	}
	return health
}

// firewall adds nftables rules for what a host receives and sends, and returns their removal.
func firewall(h *rig.Host, input, output string) (remove func()) {
	h.Sh(`nft -f - <<-END
		table inet test {
			chain input { type filter hook input priority 0; iif lo accept; ` + input + `
			}
			chain output { type filter hook output priority 0; oif lo accept; ` + output + `
			}
		}
	END`)
	return func() { h.Sh("nft delete table inet test") }
}

// firewallAll is firewall for what several hosts receive.
func firewallAll(hosts []*rig.Host, input string) (remove func()) {
	var removals []func()
	for _, h := range hosts {
		removals = append(removals, firewall(h, input, ""))
	}
	return func() {
		for _, remove := range removals {
			remove()
		}
	}
}
