package config

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/spec"
)

// claims say which blocks declare a key or a prefix. They cover all the files,
// whatever a run targets.
type claims struct {
	keys, prefixes map[string][]claim
	destinations   map[Connection]*Destination
}

type claim struct {
	by *Block
	at *Destination
	// writes is false for a watch.
	writes bool
}

// claimKeys fills in the claims, and refuses a key of a prefix that another block
// also writes.
func (c *Config) claimKeys() (diags hcl.Diagnostics) {
	if len(c.Prefixes) == 0 {
		return nil
	}
	all := claims{keys: map[string][]claim{}, prefixes: map[string][]claim{}, destinations: map[Connection]*Destination{}}
	locate := func(via Connection) *Destination { return c.DestinationOf(via, all.destinations) }
	for _, k := range c.Keys {
		all.keys[k.Spec.Key] = append(all.keys[k.Spec.Key], claim{k.Block, locate(k.Connection), k.Spec.Action != spec.KeyWatch})
	}
	for _, p := range c.Prefixes {
		own, reported := claim{p.Block, locate(p.Connection), true}, false
		all.prefixes[p.Prefix] = append(all.prefixes[p.Prefix], own)
		for _, k := range p.Keys {
			others := all.keys[k.Key]
			if i := slices.IndexFunc(others, func(o claim) bool { return o.writes && *o.at == *own.at }); i >= 0 && !reported {
				reported = true
				diags = append(diags, diagnostic(hcl.DiagError, p.Range, "Duplicate key",
					"%s and %s (%s) both manage the key %q. Leave it to one of them.",
					p.Address, others[i].by.Address, others[i].by.Range, c.WithoutSecrets()(k.Key)))
			}
			// The keys of a prefix matter only to other prefixes.
			if len(c.Prefixes) > 1 {
				all.keys[k.Key] = append(others, own)
			}
		}
	}
	c.claims = all
	return diags
}

// Unclaimed returns the test for whether p may prune a key under it.
func (c *Config) Unclaimed(p *Prefix) func(key string) bool {
	all := c.claims
	here := all.destinations[p.Connection.Anonymous()]
	applies := func(c claim) bool { return c.at.maybeSameCluster(here) }
	return func(key string) bool {
		if strings.HasPrefix(key, ownPrefix) || slices.ContainsFunc(all.keys[key], applies) {
			return false
		}
		for end := len(p.Prefix) + 1; end <= len(key); end++ {
			if slices.ContainsFunc(all.prefixes[key[:end]], applies) {
				return false
			}
		}
		return true
	}
}
