package docker

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	volumeName    = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]+$`)
	volumeOptions = []string{"ro", "rw", "z", "Z", "nocopy", "shared", "rshared", "slave", "rslave", "private", "rprivate", "cached", "delegated", "consistent"}
)

// A volume is an entry of the volumes attribute. Its source is a host path, the
// name of one of Docker's volumes, or empty for an anonymous one.
type volume struct{ source, target string }

// CheckVolume accepts what `docker run --volume` does, but no relative path.
func CheckVolume(text string) error {
	_, err := parseVolume(text)
	return err
}

func parseVolume(text string) (v volume, err error) {
	parts := strings.Split(text, ":")
	if len(parts) > 3 || slices.Contains(parts, "") || strings.Contains(text, "\x00") {
		return v, fmt.Errorf(`%q is not a volume: write SOURCE:TARGET[:OPTIONS], such as "/srv/backup:/backup:ro"`, text)
	}
	if v.target = parts[0]; len(parts) > 1 {
		v.source, v.target = parts[0], parts[1]
	}
	if v.target = path.Clean(v.target); !path.IsAbs(v.target) || v.target == "/" {
		return v, fmt.Errorf("the target of volume %q must be an absolute path other than /", text)
	}
	if v.source != "" && !path.IsAbs(v.source) && !volumeName.MatchString(v.source) {
		return v, fmt.Errorf("the source of volume %q must be an absolute path on the host, or a volume's name", text)
	}
	if len(parts) == 3 {
		for option := range strings.SplitSeq(parts[2], ",") {
			if !slices.Contains(volumeOptions, option) {
				return v, fmt.Errorf("volume %q has the unknown option %q: Docker's are %s", text, option, strings.Join(volumeOptions, ", "))
			}
		}
	}
	return v, nil
}
