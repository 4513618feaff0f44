package config

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/member"
)

// checkPlainText refuses the blocks that are sure to speak plain text to a
// cluster's TLS port, as one does that lacks cluster. It needs the auth groups.
func (c *Config) checkPlainText() (diags hcl.Diagnostics) {
	known := map[connection]*clusterBlock{}
	check := func(res *resource, via connection) {
		block, ok := known[via]
		if !ok {
			block = c.tlsClusterAt(via)
			known[via] = block
		}
		// A block that goes before the cluster may find another server there.
		if block != nil && !res.IgnoreFailure && !slices.Contains(block.Needs, res.Base) {
			diags = append(diags, diagnostic(hcl.DiagError, res.at, "Missing cluster",
				"%s would connect to %s, where %s speaks only TLS. Add cluster = %[3]s, in place of any host, port or endpoints.", res.Address, via.urls, block.Address))
		}
	}
	for _, k := range c.keys {
		check(k.resource, k.connection)
	}
	for _, p := range c.prefixes {
		check(p.resource, p.connection)
	}
	for _, g := range c.authGroups {
		// All use the first one's connection, so the others fail only with it.
		if c.tlsClusterAt(g.blocks[0].connection) != nil {
			for _, b := range g.blocks {
				check(b.resource, b.connection)
			}
		}
	}
	return diags
}

// tlsClusterAt returns the cluster that serves TLS at every URL of a plain-text
// connection, or nil.
func (c *Config) tlsClusterAt(via connection) *clusterBlock {
	for _, block := range c.clusters {
		missed := func(url string) bool {
			address, plain := strings.CutPrefix(url, "http://")
			return !plain || !block.servesTLS(via.on, address)
		}
		if !slices.ContainsFunc(strings.Split(via.urls, ","), missed) {
			return block
		}
	}
	return nil
}

// servesTLS reports whether a member on a host certainly takes only TLS at an address.
func (c *clusterBlock) servesTLS(on, address string) bool {
	wildcard := strings.Replace("://"+address, "://127.0.0.1:", "://0.0.0.0:", 1)
	return slices.ContainsFunc(c.members, func(m *clusterMember) bool {
		urls := member.URLs(m.Settings(c.tls.Enabled, host.Layout{}), "listen_client_urls")
		listens := func(scheme string) bool {
			return slices.Contains(urls, scheme+"://"+address) || slices.Contains(urls, scheme+wildcard)
		}
		return m.on == on && !m.Bridged() && listens("https") && !listens("http")
	})
}
