package binary

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/coreos/go-semver/semver"
	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/providers"
)

// Inspect describes any etcd on the host, whoever put it there. The error wraps
// fs.ErrNotExist if it is absent. An answer is remembered for the run.
func (i *Installer) Inspect(ctx context.Context, program string) (providers.Etcd, error) {
	i.mu.Lock()
	etcd, ok := i.inspected[program]
	i.mu.Unlock()
	if ok {
		return etcd, nil
	}

	etcd.Program = program
	var g errgroup.Group
	var readErr error
	g.Go(func() (err error) { etcd.Version, err = i.version(ctx, program); return err })
	etcd.Digest, readErr = i.host.Digest(ctx, program)
	switch runErr := g.Wait(); {
	case errors.Is(readErr, fs.ErrNotExist):
		return providers.Etcd{}, fmt.Errorf("%s: %w", program, fs.ErrNotExist)
	case readErr != nil:
		return providers.Etcd{}, readErr
	case runErr != nil:
		return providers.Etcd{}, fmt.Errorf("%s does not run as etcd on %s: %w", program, i.host.Name(), runErr)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.inspected[program] = etcd
	return etcd, nil
}

func (i *Installer) version(ctx context.Context, program string) (semver.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, release.VersionTimeout)
	defer cancel()
	out, err := i.host.Run(ctx, program, "--version")
	if err != nil {
		return semver.Version{}, err
	}
	return release.ParseVersion(out)
}
