package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/etcdform/etcdform/internal/record"
)

// origins returns the marks of this configuration's entries, first the one for
// new entries. A configuration is known by its checkout, and in another one by
// something recorded that it manages too. Without a backend block, nothing else
// shares the record, and the only mark is "".
func (r *Run) origins() (origins []string) {
	if !r.config.backend.shared() {
		return []string{""}
	}
	own, others := r.config.checkout(), map[string]*record.Resource{}
	for i, entry := range r.recalled.Resources {
		if entry.Origin != own && entry.Origin != "" {
			others[entry.Address] = &r.recalled.Resources[i]
		}
	}
	if len(others) > 0 {
		r.eachEntry(func(entry record.Resource, _ bool) {
			if other := others[entry.Address]; other != nil && !slices.Contains(origins, other.Origin) && sameThing(entry, *other) {
				origins = append(origins, other.Origin)
			}
		})
	}
	return append(origins, own)
}

// checkout includes the machine, since build servers use one directory for all
// their jobs.
func (c *Config) checkout() string {
	machine, _ := os.Hostname()
	place := c.filesDir()
	if c.options.FS != nil {
		place, _ = os.Executable()
		if len(c.all) > 0 {
			place += " " + c.all[0].Address
		}
	}
	return record.Fingerprint(machine + " " + place)
}

// sameThing reports whether two entries of one address are one member, or one
// datum on one server. Unrelated configurations often have the same labels and
// installations, and whatever is in a declared server is as alike as the server.
func sameThing(a, b record.Resource) bool {
	x, y := keyOf(a), keyOf(b)
	if x == nil || y == nil {
		return a.Backup == nil && slices.ContainsFunc(a.Members, func(m record.Member) bool {
			return slices.ContainsFunc(b.Members, func(other record.Member) bool { return m.Name == other.Name && m.Place == other.Place })
		})
	}
	shared := func(endpoint string) bool { return slices.Contains(y.Endpoints, endpoint) }
	// Sensitive endpoints are not recorded.
	oneServer := len(x.Endpoints)+len(y.Endpoints) == 0 || slices.ContainsFunc(x.Endpoints, shared)
	return len(x.Servers) == 0 && a.Host == b.Host && oneServer && bytes.Equal(x.Name, y.Name)
}

func keyOf(e record.Resource) *record.Key {
	if e.Prefix != nil {
		return &e.Prefix.Key
	}
	return e.Key
}

// place stands for a host whatever its label. It goes by the files, as
// ~/.ssh/config differs among a team.
func (rec recorder) place(on string) string {
	if block := rec.config.hosts[on]; block != nil {
		return record.Fingerprint(fmt.Sprint(rec.public(block.Address), " ", block.Port))
	}
	machine, _ := os.Hostname()
	return record.Fingerprint(machine + " " + rec.root)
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
