package docker

import (
	"cmp"
	"context"
	_ "crypto/sha256" // references with a digest parse only where its algorithm is linked
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/coreos/go-semver/semver"
	"github.com/distribution/reference"
	"github.com/docker/cli/cli/config"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"

	"github.com/etcdform/etcdform/internal/change"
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

// stallTimeout ends a pull that has gone silent. One that moves may take any time.
const stallTimeout = 2 * time.Minute

func (i *Installer) pull(ctx context.Context, name string) error {
	api, err := i.engine.api(ctx)
	if err != nil {
		return err
	}
	login, err := i.login(ctx, registryOf(name))
	if err != nil {
		return fmt.Errorf("read the login to %s from Docker's configuration in %s: %w", registryOf(name), i.configDir(), err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(i.stall, func() { cancel(fmt.Errorf("no progress for %s: check the host's way to the registry", i.stall)) })
	defer stall.Stop()

	change.Report(ctx, change.Progress{Text: "pulling " + name})
	stream, err := api.ImagePull(ctx, name, image.PullOptions{RegistryAuth: login})
	if err == nil {
		defer stream.Close()
		err = followPull(stream, func(done, total int64) {
			stall.Reset(i.stall)
			change.Report(ctx, change.Progress{Text: "pulling " + name, Done: done, Total: total})
		})
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("pull %s: %w", name, context.Cause(ctx))
	}
	return explainPull(name, login != "", err)
}

type pullMessage struct {
	ID             string
	Status         string
	ProgressDetail struct{ Current, Total int64 }
	Error          string
	ErrorDetail    struct{ Message string }
}

// followPull reads the stream to its end. The engine has answered 200 by then,
// so a later failure is only a message in it.
func followPull(stream io.Reader, report func(done, total int64)) error {
	type amount struct{ done, total int64 }
	layers := map[string]amount{}
	for decoder := json.NewDecoder(stream); ; {
		var m pullMessage
		if err := decoder.Decode(&m); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if text := cmp.Or(m.ErrorDetail.Message, m.Error); text != "" {
			return errors.New(text)
		}
		switch m.Status {
		case "Downloading":
			layers[m.ID] = amount{m.ProgressDetail.Current, m.ProgressDetail.Total}
		case "Download complete":
			layers[m.ID] = amount{layers[m.ID].total, layers[m.ID].total}
		}
		var sum amount
		for _, layer := range layers {
			sum.done, sum.total = sum.done+layer.done, sum.total+layer.total
		}
		report(sum.done, sum.total)
	}
}

// The engine passes most of a registry's answers on as text in a 500.
var (
	deniedText  = regexp.MustCompile(`(?i)unauthorized|no basic auth credentials|authentication required|access denied|denied: |403 forbidden`)
	missingText = regexp.MustCompile(`(?i)manifest unknown|name unknown|not found`)
)

func explainPull(name string, loggedIn bool, err error) error {
	server := registryOf(name)
	switch denied := deniedText.MatchString(err.Error()); {
	case denied && loggedIn:
		return fmt.Errorf("pull %s: the registry refused the login: run `docker login %s` again, and check repo (%w)", name, server, err)
	case denied:
		return fmt.Errorf("pull %s: the registry refused access without a login: run `docker login %s`, and check repo (%w)", name, server, err)
	case missingText.MatchString(err.Error()):
		return fmt.Errorf("pull %s: the registry has no such image: check repo, and version or tag (%w)", name, err)
	}
	return fmt.Errorf("pull %s: %w", name, err)
}

// helperTimeout leaves time to unlock a keychain.
const helperTimeout = time.Minute

func registryOf(image string) string {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return image
	}
	return reference.Domain(named)
}

// configDir is Docker's directory on the operator's machine, or "".
func (i *Installer) configDir() string {
	if dir := i.getenv.Get("DOCKER_CONFIG"); dir != "" {
		return dir
	}
	if home := i.getenv.Get("HOME"); home != "" {
		return filepath.Join(home, ".docker")
	}
	return ""
}

// login returns the operator's login to a registry as the engine takes it, or "".
func (i *Installer) login(ctx context.Context, server string) (string, error) {
	dir := i.configDir()
	if dir == "" {
		return "", nil
	}
	// A credential helper cannot be cancelled, only abandoned.
	var login string
	answered := make(chan error, 1)
	go func() {
		var err error
		login, err = readLogin(dir, server)
		answered <- err
	}()
	select {
	case err := <-answered:
		return login, err
	case <-time.After(helperTimeout):
		return "", fmt.Errorf("the credential helper gave no answer within %s", helperTimeout)
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

func readLogin(dir, server string) (string, error) {
	file, err := config.Load(dir)
	if err != nil {
		return "", err
	}
	if server == "docker.io" {
		server = "https://index.docker.io/v1/"
	}
	auth, err := file.GetAuthConfig(server)
	if err != nil || auth.Username+auth.Password+auth.IdentityToken+auth.RegistryToken == "" {
		return "", err
	}
	return registry.EncodeAuthConfig(registry.AuthConfig{
		Username: auth.Username, Password: auth.Password, ServerAddress: server,
		IdentityToken: auth.IdentityToken, RegistryToken: auth.RegistryToken,
	})
}
