package binary

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/release"
)

// A desiredState is an installation as it should be.
type desiredState struct {
	target installation
	// bundle is nil when the host had all the content.
	bundle *release.Bundle
}

// A fault is one difference between the desired state and the host.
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

func (d desiredState) origin() release.Origin {
	if d.bundle == nil {
		return release.Origin{}
	}
	return d.bundle.Origin
}

func (d desiredState) faults(c currentState) []fault {
	var faults []fault
	for _, name := range d.target.files.names() {
		switch e := c.programs[name]; {
		case !e.exists:
			faults = append(faults, fault{e, "missing", replace})
		case !e.file.same(d.target.files[name]):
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
	manifest := entry{path: path.Join(d.target.dir, manifestName)}
	switch {
	case c.recorded.files == nil:
		faults = append(faults, fault{manifest, "lost", record})
	case len(faults) > 0:
	case c.recorded.files.id() != d.target.files.id():
		faults = append(faults, fault{manifest, "altered", record})
	case d.bundle != nil && !slices.Contains(c.recorded.origins, d.origin()):
		faults = append(faults, fault{manifest, newOrigin, record})
	}
	return faults
}

// uploads names the programs whose content the host lacks.
func (d desiredState) uploads(c currentState) []string {
	return slices.DeleteFunc(d.target.files.names(), func(name string) bool {
		return d.target.files[name].Link != "" || c.programs[name].file.same(d.target.files[name])
	})
}

// result is what the manifest says in the desired state. Origins of a
// server that was replaced by another build no longer hold.
func (d desiredState) result(c currentState) installation {
	in := d.target
	in.origins = nil
	if c.recorded.files[release.Server].same(d.target.files[release.Server]) {
		in.origins = slices.Clone(c.recorded.origins)
	}
	if d.bundle != nil && !slices.Contains(in.origins, d.origin()) {
		in.origins = append(in.origins, d.origin())
	}
	return in
}

func (d desiredState) summary(c currentState, faults []fault) string {
	switch {
	case !c.exists():
		return fmt.Sprintf("install etcd %s in %s", d.target.version, d.target.dir)
	case faults[0].reason == newOrigin && d.origin().Location != "":
		return fmt.Sprintf("record that %s matches %s", d.target.dir, d.origin().Location)
	}
	parts := make([]string, len(faults))
	for n, f := range faults {
		name := f.entry.path
		if n > 0 {
			name = strings.TrimPrefix(name, d.target.dir+"/")
		}
		parts[n] = fmt.Sprintf("%s (%s)", name, f.reason)
	}
	return "repair " + strings.Join(parts, ", ")
}
