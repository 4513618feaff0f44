package binary

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/release"
)

// A goal is an installation as it should be.
type goal struct {
	installation
	// bundle is nil when the host had all the content.
	bundle *release.Bundle
}

// A fault is one difference between a goal and the host.
type fault struct {
	entry  entry
	reason string
	remedy remedy
}

type remedy int

const (
	replace remedy = iota
	setAccess
	record
)

const newOrigin = "new origin"

func (g goal) origin() release.Origin {
	if g.bundle == nil {
		return release.Origin{}
	}
	return g.bundle.Origin
}

func (g goal) faults(c condition) []fault {
	var faults []fault
	for _, name := range g.files.names() {
		switch e := c.programs[name]; {
		case !e.exists:
			faults = append(faults, fault{e, "missing", replace})
		case !e.same(g.files[name]):
			faults = append(faults, fault{e, "altered", replace})
		case c.wrongAccess(e) != "":
			faults = append(faults, fault{e, c.wrongAccess(e), setAccess})
		}
	}
	for _, e := range c.dirs {
		if reason := c.wrongAccess(e); reason != "" {
			faults = append(faults, fault{e, reason, setAccess})
		}
	}
	manifest := entry{path: path.Join(g.dir, manifestName)}
	switch {
	case c.recorded.files == nil:
		faults = append(faults, fault{manifest, "lost", record})
	case len(faults) > 0:
	case c.recorded.files.id() != g.files.id():
		faults = append(faults, fault{manifest, "altered", record})
	case g.bundle != nil && !slices.Contains(c.recorded.origins, g.origin()):
		faults = append(faults, fault{manifest, newOrigin, record})
	}
	return faults
}

// uploads names the programs whose content the host lacks.
func (g goal) uploads(c condition) []string {
	return slices.DeleteFunc(g.files.names(), func(name string) bool {
		return g.files[name].Link != "" || c.programs[name].same(g.files[name])
	})
}

// result is what the manifest says once the goal is reached. Origins of a
// server that was replaced by another build no longer hold.
func (g goal) result(c condition) installation {
	in := g.installation
	in.origins = nil
	if c.recorded.files[release.Server].same(g.files[release.Server]) {
		in.origins = slices.Clone(c.recorded.origins)
	}
	if g.bundle != nil && !slices.Contains(in.origins, g.origin()) {
		in.origins = append(in.origins, g.origin())
	}
	return in
}

func (g goal) summary(c condition, faults []fault) string {
	switch {
	case !c.exists():
		return fmt.Sprintf("install etcd %s in %s", g.version, g.dir)
	case faults[0].reason == newOrigin && g.origin().Location != "":
		return fmt.Sprintf("record that %s matches %s", g.dir, g.origin().Location)
	}
	parts := make([]string, len(faults))
	for n, f := range faults {
		name := f.entry.path
		if n > 0 {
			name = strings.TrimPrefix(name, g.dir+"/")
		}
		parts[n] = fmt.Sprintf("%s (%s)", name, f.reason)
	}
	return "repair " + strings.Join(parts, ", ")
}
