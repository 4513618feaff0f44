package docker

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/distribution/reference"
	"github.com/docker/cli/cli/config"
	"github.com/docker/docker/api/types/registry"
)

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
	if i.getenv == nil {
		return ""
	}
	if dir, _ := i.getenv("DOCKER_CONFIG"); dir != "" {
		return dir
	}
	if home, _ := i.getenv("HOME"); home != "" {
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
	type answer struct {
		login string
		err   error
	}
	// A credential helper cannot be cancelled, only abandoned.
	answered := make(chan answer, 1)
	go func() {
		login, err := readLogin(dir, server)
		answered <- answer{login, err}
	}()
	select {
	case a := <-answered:
		return a.login, a.err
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
