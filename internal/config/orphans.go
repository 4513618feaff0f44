package config

import (
	"fmt"
	"slices"
)

// orphans are the recorded blocks that the files no longer have.
type orphans struct {
	// origin marks this configuration's entries in a backend that others may share.
	origin string
	// removed have left something behind. All that superseded ones made is now
	// declared under another address.
	removed, superseded []string
}

// Orphans returns the addresses of the blocks that a run with Prune would remove,
// and none for such a run.
func (r *Run) Orphans() []string {
	if r.options.Prune {
		return nil
	}
	return r.orphans.removed
}

// findOrphans also adds their removal to a run that prunes.
func (r *Run) findOrphans() error {
	declared := r.config.declared()
	origins, other := r.origins(), r.otherFile()
	r.orphans = orphans{origin: origins[0]}
	p := newPruner(r, declared)
	var stranger string
	for _, entry := range r.recalled.Resources {
		switch {
		case declared[entry.Address] || r.options.Task != nil:
		case other != "" || origins[0] != "" && !slices.Contains(origins, entry.Origin):
			stranger = entry.Address
		case p.take(entry):
			r.orphans.removed = append(r.orphans.removed, entry.Address)
		default:
			r.orphans.superseded = append(r.orphans.superseded, entry.Address)
		}
	}
	switch {
	case !r.options.Prune:
	case other != "":
		return fmt.Errorf("--prune is refused: the record was applied from other files, among them %s, which exists and is not part of this run; name all of the files, or their directory", other)
	case stranger != "":
		return fmt.Errorf("--prune is refused: the record was applied from other files too, those of a configuration that has %s and shares this backend; give each configuration its own --workspace, or if that block was yours, put it back and apply once from here", stranger)
	default:
		p.addNodes()
	}
	return nil
}

func (c *Config) declared() map[string]bool {
	addresses := make(map[string]bool, len(c.all))
	for _, res := range c.all {
		addresses[res.Address] = true
	}
	return addresses
}
