package config

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/spec"
)

// checkPlainText refuses a block that is sure to speak plain text to a
// cluster's TLS port, which happens when the block lacks the attribute cluster. It needs the auth groups.
func (c *Config) checkPlainText() (diags hcl.Diagnostics) {
	known := map[Connection]*Cluster{}
	check := func(res *Block, via Connection) {
		block, ok := known[via]
		if !ok {
			block = c.tlsClusterAt(via)
			known[via] = block
		}
		// A block that goes before the cluster may find another server there.
		if block != nil && !res.IgnoreFailure && !slices.Contains(block.Needs, res.Base) {
			diags = append(diags, diagnostic(hcl.DiagError, res.Range, "Missing cluster",
				"%s would connect to %s, where %s speaks only TLS. Add cluster = %[3]s, in place of any host, port or endpoints.",
				res.Address, via.URLs, block.Address))
		}
	}
	for _, k := range c.Keys {
		check(k.Block, k.Connection)
	}
	for _, p := range c.Prefixes {
		check(p.Block, p.Connection)
	}
	for _, g := range c.AuthGroups {
		// Every block of a group uses the connection of the first block.
		if c.tlsClusterAt(g.Blocks[0].Connection) != nil {
			for _, b := range g.Blocks {
				check(b.Block, b.Connection)
			}
		}
	}
	return diags
}

// tlsClusterAt returns the cluster that serves TLS at every URL of a plain-text
// connection, or nil.
func (c *Config) tlsClusterAt(via Connection) *Cluster {
	for _, s := range c.index.candidates(via) {
		block := s.Cluster
		missed := func(raw string) bool {
			address, plain := strings.CutPrefix(raw, "http://")
			return !plain || !block.servesTLS(via.Host, address)
		}
		if block != nil && !slices.ContainsFunc(strings.Split(via.URLs, ","), missed) {
			return block
		}
	}
	return nil
}

// servesTLS reports whether a member on a host certainly takes only TLS at an address.
func (c *Cluster) servesTLS(on, address string) bool {
	wildcard := strings.Replace("://"+address, "://127.0.0.1:", "://0.0.0.0:", 1)
	return slices.ContainsFunc(c.Spec.Members, func(m *spec.ClusterMember) bool {
		urls := m.Settings(c.Spec.TLS.Goal(), host.Layout{}).URLs("listen_client_urls")
		listens := func(scheme string) bool {
			return slices.Contains(urls, scheme+"://"+address) || slices.Contains(urls, scheme+wildcard)
		}
		return m.Spec.Host == on && !m.Bridged() && listens("https") && !listens("http")
	})
}
