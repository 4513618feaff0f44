package config

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
)

// Dir is where the configuration is: the directory of its first file, in
// whatever order they were given.
func (c *Config) Dir() string { return filepath.Dir(slices.Min(c.files.Names())) }

// FileNames are sorted, and relative to Dir.
func (c *Config) FileNames() (names []string) {
	for _, name := range c.files.Names() {
		if relative, err := filepath.Rel(c.Dir(), name); err == nil {
			names = append(names, relative)
		}
	}
	slices.Sort(names)
	return names
}

// OtherFile returns one of the names that exists in Dir and is not part of the configuration, or "".
func (c *Config) OtherFile(names []string) string {
	own := c.FileNames()
	for _, name := range names {
		if slices.Contains(own, name) {
			continue
		}
		if _, err := c.files.ReadFile(c.Dir(), "./"+name); !errors.Is(err, fs.ErrNotExist) {
			return name
		}
	}
	return ""
}
