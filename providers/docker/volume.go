package docker

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/providers"
)

var (
	volumeName    = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]+$`)
	volumeOptions = []string{"ro", "rw", "z", "Z", "nocopy", "shared", "rshared", "slave", "rslave", "private", "rprivate", "cached", "delegated", "consistent"}
)

// CheckVolume accepts what `docker run --volume` does, but no relative path.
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
	if v.Target = path.Clean(v.Target); !path.IsAbs(v.Target) || v.Target == "/" {
		return v, fmt.Errorf("the target of volume %q must be an absolute path other than /", text)
	}
	if v.Source != "" && !path.IsAbs(v.Source) && !volumeName.MatchString(v.Source) {
		return v, fmt.Errorf("the source of volume %q must be an absolute path on the host, or a volume's name", text)
	}
	v.Writable = len(parts) < 3 || !slices.Contains(strings.Split(parts[2], ","), "ro")
	if len(parts) == 3 {
		for option := range strings.SplitSeq(parts[2], ",") {
			if !slices.Contains(volumeOptions, option) {
				return v, fmt.Errorf("volume %q has the unknown option %q: Docker's are %s", text, option, strings.Join(volumeOptions, ", "))
			}
		}
	}
	return v, nil
}
