package config

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// claims say which blocks declare a key or a prefix. They cover all the files,
// whatever a run targets.
type claims struct {
	keys, prefixes map[string][]claim
	destinations   map[connection]*destination
}

type claim struct {
	by *resource
	at *destination
	// writes is false for a watch.
	writes bool
}

// claimKeys fills in the claims, and refuses a key of a prefix that another block
// also writes.
func (c *Config) claimKeys() (diags hcl.Diagnostics) {
	if len(c.prefixes) == 0 {
		return nil
	}
	all := claims{keys: map[string][]claim{}, prefixes: map[string][]claim{}, destinations: map[connection]*destination{}}
	locate := func(via connection) *destination { return c.destinationOf(via, all.destinations) }
	for _, k := range c.keys {
		all.keys[k.Key.Key] = append(all.keys[k.Key.Key], claim{k.resource, locate(k.connection), k.Action != "watch"})
	}
	for _, p := range c.prefixes {
		own, reported := claim{p.resource, locate(p.connection), true}, false
		all.prefixes[p.prefix] = append(all.prefixes[p.prefix], own)
		for _, k := range p.keys {
			others := all.keys[k.Key]
			if i := slices.IndexFunc(others, func(o claim) bool { return o.writes && *o.at == *own.at }); i >= 0 && !reported {
				reported = true
				diags = append(diags, diagnostic(hcl.DiagError, p.at, "Duplicate key", "%s and %s (%s) both manage the key %q. Leave it to one of them.",
					p.Address, others[i].by.Address, others[i].by.at, c.withoutSecrets()(k.Key)))
			}
			// Only another prefix would ask.
			if len(c.prefixes) > 1 {
				all.keys[k.Key] = append(others, own)
			}
		}
	}
	c.claims = all
	return diags
}

// unclaimedUnder returns the test for whether p may prune a key under it.
func (all claims) unclaimedUnder(p *prefix) func(key string) bool {
	here := all.destinations[p.connection.anonymous()]
	applies := func(c claim) bool { return c.at.mayBe(here) }
	return func(key string) bool {
		if strings.HasPrefix(key, ownPrefix) || slices.ContainsFunc(all.keys[key], applies) {
			return false
		}
		for end := len(p.prefix) + 1; end <= len(key); end++ {
			if slices.ContainsFunc(all.prefixes[key[:end]], applies) {
				return false
			}
		}
		return true
	}
}
