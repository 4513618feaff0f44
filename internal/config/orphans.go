package config

import (
	"fmt"
	"slices"

	"github.com/etcdform/etcdform/internal/record"
)

// orphans are the recorded blocks that the files no longer have.
type orphans struct {
	// origin marks this configuration's entries in a backend that others may share.
	origin string
	// removed have left something behind. All that superseded ones made is now
	// declared under another address.
	removed, superseded []string
	// former are the keys and prefixes of blocks that now name another. Each has an
	// address of its own, so that the record can hold both.
	former []record.Resource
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
	r.declared = r.config.declared()
	origins, other := r.origins(), r.otherFile()
	r.orphans = orphans{origin: origins[0]}
	p := newPruner(r)
	var stranger string
	var entries []record.Resource
	if r.options.Task == nil {
		entries = r.undeclared()
	}
	for _, entry := range entries {
		switch {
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

// undeclared returns the recorded entries that no block stands for, by address.
func (r *Run) undeclared() []record.Resource {
	gone := &record.Record{}
	for _, entry := range r.recalled.Resources {
		switch block, k := r.declared[entry.Address], keyOf(entry); {
		case block == nil:
			gone.Resources = append(gone.Resources, entry)
		case block.path != "" && k != nil && len(k.Name) > 0 && string(k.Name) != block.path:
			entry.Address = fmt.Sprintf("%s (formerly %q)", entry.Address, k.Name)
			r.orphans.former = append(r.orphans.former, entry)
		}
	}
	return gone.With(record.Update{Applied: r.orphans.former}).Resources
}

func (c *Config) declared() map[string]*resource {
	addresses := make(map[string]*resource, len(c.all))
	for _, res := range c.all {
		addresses[res.Address] = res
	}
	return addresses
}
