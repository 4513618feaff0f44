package docker

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/mount"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// mountsOf returns the data directory, and each other path that no mount or
// volume already shows at its own place.
func mountsOf(s providers.Service, dataDir string) ([]providers.Mount, error) {
	var volumes []providers.Mount
	for _, text := range s.Container.Volumes {
		v, err := parseVolume(text)
		if err != nil {
			return nil, change.Refuse("%v", err)
		}
		if slices.ContainsFunc(volumes, func(other providers.Mount) bool { return other.Target == v.Target }) {
			return nil, change.Refuse("volumes mounts two things at %s: keep one", v.Target)
		}
		volumes = append(volumes, v)
	}
	desired := []providers.Mount{{Source: s.DataDir, Target: path.Clean(dataDir), Writable: true}}
	own := func(p string, writable bool) {
		p = path.Clean(p)
		if !host.Within(p, "/dev") {
			desired = append(desired, providers.Mount{Source: p, Target: p, Writable: writable})
		}
	}
	if s.WALDir != "" {
		own(s.WALDir, true)
	}
	if s.Config != nil {
		own(s.Config.Path, false)
	}
	for _, p := range s.Paths {
		if dir := path.Dir(p.Path); p.Writable && !p.Directory && dir != "/" {
			// Rotation renames a log, which cannot be done to a mount point.
			own(dir, true)
		} else {
			own(p.Path, p.Writable)
		}
	}
	slices.SortStableFunc(desired, func(a, b providers.Mount) int { return strings.Compare(a.Target, b.Target) })
	var mounts []providers.Mount
	for _, needed := range desired {
		over, source := providers.Behind(slices.Concat(volumes, mounts), needed.Target)
		switch {
		case source == needed.Source && (over.Writable || !needed.Writable):
		case over.Target == needed.Target:
			return nil, change.Refuse("%s is mounted at %s, where the member needs %s: change volumes, and use host_data_path for the data",
				cmp.Or(over.Source, "a volume"), needed.Target, needed.Source)
		default:
			mounts = append(mounts, needed)
		}
	}
	return mounts, nil
}

// bind fails the start when its source is missing. An entry of Binds would make
// an empty directory there instead.
func bind(m providers.Mount) mount.Mount {
	return mount.Mount{Type: mount.TypeBind, Source: m.Source, Target: m.Target, ReadOnly: !m.Writable}
}

func (m *Manager) HostPath(unit string, state providers.State, what, inside string) (string, error) {
	inside = state.Abs(inside)
	if _, source := providers.Behind(state.Mounts, inside); source != "" {
		return source, nil
	}
	remedy := "stop it, and with `docker cp` copy out whatever no mount holds of its configuration, data and log. " +
		"Then run the container again with each copy mounted at its old path, and apply"
	if what == "data" {
		// With the dot, docker copies the contents even if DIR exists.
		remedy = fmt.Sprintf("stop it, copy the data out with `docker cp %s:%s/. DIR`, remove the container, and set host_data_path to DIR",
			unit, inside)
	}
	return "", change.Refuse("the container %s was set up by another tool, and has its %s in %s, which would be lost with the container: "+
		"%s. Or choose another container_name", unit, what, inside, remedy)
}
