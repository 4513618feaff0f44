package docker

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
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
		if p = path.Clean(p); !host.Within(p, "/dev") {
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

var (
	volumeName  = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]+$`)
	propagation = []string{"shared", "rshared", "slave", "rslave", "private", "rprivate"}
	// volumeOptions are in groups, of each of which the engine takes one.
	volumeOptions = [][]string{{"ro", "rw"}, {"z", "Z"}, {"nocopy"}, propagation, {"cached", "delegated", "consistent"}}
)

// CheckVolume accepts what `docker run --volume` does, but no relative path. The
// engine objects only once the container that it is to replace is gone.
func CheckVolume(text string) error {
	_, err := parseVolume(text)
	return err
}

// parseVolume gives as Source a host path, the name of one of Docker's volumes,
// or nothing for an anonymous one.
func parseVolume(text string) (v providers.Mount, err error) {
	parts := strings.Split(text, ":")
	if len(parts) > 3 || slices.Contains(parts, "") || strings.Contains(text, "\x00") {
		return v, fmt.Errorf(`%q is not a volume: write SOURCE:TARGET[:OPTIONS], such as "/srv/backup:/backup:ro"`, text)
	}
	if v.Target = parts[0]; len(parts) > 1 {
		v.Source, v.Target = parts[0], parts[1]
	}
	if v.Target = path.Clean(v.Target); !path.IsAbs(v.Target) || path.Clean(strings.ReplaceAll(parts[min(1, len(parts)-1)], `\`, "/")) == "/" {
		return v, fmt.Errorf("the target of volume %q must be an absolute path other than /", text)
	}
	if v.Source != "" && !path.IsAbs(v.Source) && !volumeName.MatchString(v.Source) {
		return v, fmt.Errorf("the source of volume %q must be an absolute path on the host, or a volume's name", text)
	}
	var options []string
	if len(parts) == 3 {
		options = strings.Split(parts[2], ",")
	}
	if err := checkVolumeOptions(options, path.IsAbs(v.Source)); err != nil {
		return v, fmt.Errorf("volume %q %w", text, err)
	}
	v.Writable = !slices.Contains(options, "ro")
	return v, nil
}

func checkVolumeOptions(options []string, hostPath bool) error {
	chosen := map[int]string{}
	for _, option := range options {
		group := slices.IndexFunc(volumeOptions, func(group []string) bool { return slices.Contains(group, option) })
		switch {
		case group < 0:
			return fmt.Errorf("has the unknown option %q: Docker's are %s", option, strings.Join(slices.Concat(volumeOptions...), ", "))
		case chosen[group] != "":
			return fmt.Errorf("has both %s and %s: keep one", chosen[group], option)
		case hostPath && option == "nocopy":
			return errors.New("has the option nocopy, which is only for a named volume")
		case !hostPath && slices.Contains(propagation, option):
			return fmt.Errorf("has the option %s, which is only for a path on the host", option)
		}
		chosen[group] = option
	}
	return nil
}
