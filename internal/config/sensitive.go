package config

import (
	"slices"

	"github.com/etcdform/etcdform/resources"
)

// recallSensitive marks the keys that were last applied as sensitive, which the
// files may no longer say. A key is known by its name, since it may have moved to
// another block, and by its block, since the record leaves out a secret name.
func (r *Run) recallSensitive() {
	names, blocks := map[string]bool{}, map[string]bool{}
	for _, e := range r.recalled.Resources {
		switch {
		case e.Key != nil && e.Key.Sensitive:
			blocks[e.Address], names[string(e.Key.Name)] = true, true
		case e.Prefix != nil && e.Prefix.Sensitive:
			blocks[e.Address] = true
			for _, name := range e.Prefix.Keys {
				names[string(name)] = true
			}
		}
	}
	if len(blocks) == 0 {
		return
	}
	for _, node := range r.nodes {
		switch group := node.Resource.(type) {
		case *resources.Keys:
			for i, k := range group.Keys {
				group.Keys[i].WasSensitive = names[k.Key] || blocks[k.Address]
			}
		case *resources.Prefix:
			// The configuration's own keys serve its other runs too.
			group.Keys = slices.Clone(group.Keys)
			for i, k := range group.Keys {
				group.Keys[i].WasSensitive = names[k.Key] || blocks[group.Address]
			}
		}
	}
}
