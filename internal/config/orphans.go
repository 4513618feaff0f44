package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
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
	origins, other := r.origins(declared), r.otherFile()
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
		return fmt.Errorf("--prune is refused: the record was applied from other files too, those of a configuration that has %s and shares this backend; give each configuration its own --workspace", stranger)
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

// origins returns the marks of this configuration's entries, first the one for
// new entries. A configuration is known by its directory, and in another checkout
// by a recorded block that it declares too. Without a backend block, nothing else
// shares the record, and the only mark is "".
func (r *Run) origins(declared map[string]bool) (origins []string) {
	c := r.config
	if !c.backend.shared() {
		return []string{""}
	}
	for _, entry := range r.recalled.Resources {
		// Unrelated configurations often have the same installation.
		if declared[entry.Address] && entry.Installation == nil && entry.Origin != "" && !slices.Contains(origins, entry.Origin) {
			origins = append(origins, entry.Origin)
		}
	}
	place := c.filesDir()
	if c.options.FS != nil && len(c.all) > 0 {
		place = c.all[0].Address
	}
	return append(origins, record.Fingerprint(place))
}

// otherFile returns a file that the record was applied from, and that the run
// leaves out although it has not been deleted.
func (r *Run) otherFile() string {
	c := r.config
	own := c.relativeNames()
	for _, name := range r.recalled.Files {
		if slices.Contains(own, name) {
			continue
		}
		if _, err := c.files.ReadFile(c.filesDir(), "./"+name); !errors.Is(err, fs.ErrNotExist) {
			return name
		}
	}
	return ""
}

// filesDir is where the configuration is: the directory of its first file, in
// whatever order they were given.
func (c *Config) filesDir() string { return filepath.Dir(slices.Min(c.files.Names())) }

func (c *Config) relativeNames() (names []string) {
	for _, name := range c.files.Names() {
		if relative, err := filepath.Rel(c.filesDir(), name); err == nil {
			names = append(names, relative)
		}
	}
	slices.Sort(names)
	return names
}
