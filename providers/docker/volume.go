package docker

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/providers"
)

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
	v.Target = parts[0]
	if len(parts) > 1 {
		v.Source, v.Target = parts[0], parts[1]
	}
	v.Target = path.Clean(v.Target)
	if !path.IsAbs(v.Target) || path.Clean(strings.ReplaceAll(parts[min(1, len(parts)-1)], `\`, "/")) == "/" {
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
