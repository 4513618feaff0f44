package config

import (
	"fmt"
	"maps"

	"github.com/etcdform/etcdform/internal/config/lang"
)

// target returns the test for whether a resource is named or, with dependencies,
// whether a named one depends on it.
func (c *Config) target(targets []string, dependencies bool) (func(*resource) bool, error) {
	if len(targets) == 0 {
		return func(*resource) bool { return true }, nil
	}
	named := map[string][]*resource{}
	for _, res := range c.all {
		named[res.Base] = append(named[res.Base], res)
		if res.Address != res.Base {
			named[res.Address] = []*resource{res}
		}
	}
	implied := map[*resource][]string{}
	for _, s := range c.services {
		implied[s.resource] = c.installationsFor(s.on, &s.spec, s.resource)
	}
	for _, block := range c.clusters {
		for _, m := range block.members {
			implied[block.resource] = append(implied[block.resource], c.installationsFor(m.on, &m.Spec, block.resource)...)
		}
	}
	for _, g := range c.authGroups {
		for _, b := range g.blocks {
			implied[b.resource] = g.implied(b)
		}
	}
	covered, visited := map[*resource]bool{}, map[string]bool{}
	var cover func(addresses []string)
	cover = func(addresses []string) {
		for _, address := range addresses {
			if visited[address] {
				continue
			}
			visited[address] = true
			for _, res := range named[address] {
				covered[res] = true
				if dependencies {
					cover(res.Needs)
					cover(implied[res])
				}
			}
		}
	}
	for _, text := range targets {
		address, err := lang.ParseAddress(text)
		if err != nil {
			return nil, fmt.Errorf("--target: %w", err)
		}
		if named[address] == nil {
			return nil, fmt.Errorf("--target: the files have no %s.%s", address, lang.SuggestAddress(address, maps.Keys(named)))
		}
		cover([]string{address})
	}
	return func(res *resource) bool { return covered[res] }, nil
}
