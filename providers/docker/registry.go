package docker

import (
	_ "crypto/sha256" // references with a digest parse only where its algorithm is linked
	"fmt"
	"regexp"
	"strings"

	"github.com/coreos/go-semver/semver"
	"github.com/distribution/reference"
)

// defaultRepo is where the image comes from unless the files say otherwise.
const defaultRepo = "quay.io/coreos/etcd"

// CheckImage checks a repository and a tag, either of which may be empty. The
// tag may be pinned with @sha256:DIGEST.
func CheckImage(repo, tag string) error {
	if repo != "" {
		named, err := reference.ParseNormalizedNamed(repo)
		if err != nil {
			return fmt.Errorf("%q is not a repository such as %q: %w", repo, defaultRepo, err)
		} else if !reference.IsNameOnly(named) {
			return fmt.Errorf("repo %q has a tag or a digest: put that in tag", repo)
		}
	}
	if tag != "" {
		if _, err := reference.ParseNormalizedNamed("etcd:" + tag); err != nil || strings.Contains(tag, "/") {
			return fmt.Errorf(`%q is not a tag such as "v3.6.17": use up to 128 letters, digits, "_", "." and "-"`, tag)
		}
	}
	return nil
}

var versionInTag = regexp.MustCompile(`^v?(\d+\.\d+\.\d+(?:-(?:alpha|beta|rc)\.\d+)?)(?:$|[-_@])`)

// tagVersion returns the version in a tag such as v3.6.17, v3.4.6-arm64 or
// Kubernetes' 3.5.21-0, or nil.
func tagVersion(tag string) *semver.Version {
	m := versionInTag.FindStringSubmatch(tag)
	if m == nil {
		return nil
	}
	v, _ := semver.NewVersion(m[1])
	return v
}

// splitImage returns the repository as Docker shows it, and the tag. Both are
// empty for an image that is known only by its ID.
func splitImage(image string) (repo, tag string) {
	parsed, _ := reference.ParseAnyReference(image)
	named, ok := parsed.(reference.Named)
	if !ok {
		return "", ""
	}
	if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok {
		tag = tagged.Tag()
	}
	return reference.FamiliarName(named), tag
}

func repoOf(image string) string {
	repo, _ := splitImage(image)
	return repo
}

func registryOf(image string) string {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return image
	}
	return reference.Domain(named)
}
