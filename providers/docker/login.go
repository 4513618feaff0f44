package docker

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/docker/cli/cli/config"
	"github.com/docker/docker/api/types/registry"

	"github.com/etcdform/etcdform/internal/parallel"
)

// helperTimeout leaves time to unlock a keychain.
const helperTimeout = time.Minute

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
	ctx, cancel := context.WithTimeoutCause(ctx, helperTimeout, fmt.Errorf("the credential helper gave no answer within %s", helperTimeout))
	defer cancel()
	return parallel.Abandonable(ctx, func() (string, error) { return readLogin(dir, server) })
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
