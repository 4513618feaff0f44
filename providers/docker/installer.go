package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/coreos/go-semver/semver"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/providers"
)

// officialProgram is where etcd's and Kubernetes' images have the server.
const officialProgram = "/usr/local/bin/etcd"

// Installer is the providers.Installer of one host's images.
type Installer struct {
	engine  *Engine
	builtin *semver.Version
	getenv  host.Environment
	stall   time.Duration

	locks providers.Locks
	// versions holds a *semver.Version for each image ID and program.
	versions sync.Map
}

var _ providers.Installer = (*Installer)(nil)

// NewInstaller takes the built-in etcd's version, and the operator's environment
// for registry logins. Either may be nil.
func NewInstaller(e *Engine, builtin *semver.Version, getenv host.Environment) *Installer {
	return &Installer{engine: e, builtin: builtin, getenv: getenv, stall: stallTimeout}
}

func (i *Installer) OnHost() bool { return false }

// A goal is the image that a request stands for.
type goal struct {
	image, program string
	// version is nil when only the image itself can tell.
	version *semver.Version
}

// choose returns a goal without an image when nothing decides.
func (i *Installer) choose(ctx context.Context, desired providers.Installation) (g goal, err error) {
	repo, tag := cmp.Or(desired.Repo, defaultRepo), desired.Tag
	g = goal{program: cmp.Or(desired.Program, officialProgram)}
	currentRepo, currentTag := splitImage(desired.Current)
	switch fallback := cmp.Or(desired.Fallback, i.builtin); {
	case tag != "":
	case desired.Version != nil:
		tag, err = i.tagFor(ctx, repo, *desired.Version, desired.Current)
	case desired.Current != "" && (desired.Repo == "" || repoOf(desired.Repo) == currentRepo):
		g.image, g.version = desired.Current, tagVersion(currentTag)
		return g, nil
	case currentTag != "":
		tag = currentTag
	case fallback != nil:
		tag, err = i.tagFor(ctx, repo, *fallback, desired.Current)
	default:
		return g, nil
	}
	g.image, g.version = repo+":"+tag, cmp.Or(desired.Version, tagVersion(tag))
	return g, err
}

// Install implements providers.Installer. It neither asks the registry nor runs
// the image, so what is wrong with one that no member uses shows in the changes.
func (i *Installer) Install(ctx context.Context, desired providers.Installation) (providers.Etcd, change.Plan, error) {
	var plan change.Plan
	if err := CheckImage(desired.Repo, desired.Tag); err != nil {
		return providers.Etcd{}, plan, change.Refuse("%v", err)
	}
	g, err := i.choose(ctx, desired)
	if err != nil {
		return providers.Etcd{}, plan, err
	} else if g.image == "" {
		return providers.Etcd{}, plan, change.Refuse("this program has no etcd built in to take a version from: give `version` or `tag`")
	}
	id, known, err := i.observe(ctx, g)
	switch {
	case err != nil:
		return providers.Etcd{}, plan, err
	case known != nil:
		return g.etcd(known), plan, g.accept(*known)
	case g.version == nil:
		return providers.Etcd{}, plan, change.Refuse("the tag of %s does not say which etcd it holds: set `version`", g.image)
	case id == "":
		plan.Changes = []change.Change{{
			Kind: change.Install, Subject: g.image,
			Summary: "pull " + g.image,
			Shared:  i.engine.host.Name() + " pull " + g.image,
			Do:      func(ctx context.Context) error { return i.pull(ctx, g.image) },
		}}
	}
	// Blocks that share a pull may each expect another version or program in the image.
	plan.Changes = append(plan.Changes, change.Change{Do: func(ctx context.Context) error { return i.verify(ctx, g) }})
	return g.etcd(g.version), plan, nil
}

// Find implements providers.Installer. The version is zero when neither the
// request nor a member tells it.
func (i *Installer) Find(ctx context.Context, desired providers.Installation) (providers.Etcd, bool, error) {
	g, err := i.choose(ctx, desired)
	if err != nil || g.image == "" {
		return providers.Etcd{}, false, err
	}
	id, known, err := i.observe(ctx, g)
	return g.etcd(cmp.Or(g.version, known, &semver.Version{})), id != "", err
}

func (g goal) etcd(version *semver.Version) providers.Etcd {
	return providers.Etcd{Version: *version, Program: g.program, Image: g.image}
}

func (g goal) accept(held semver.Version) error {
	if g.version != nil && !g.version.Equal(held) {
		return change.Refuse("the image %s holds etcd %s, not %s: correct version or tag", g.image, held, g.version)
	}
	return nil
}

// observe returns the image's ID if the host has it, and its version if that is
// known without running it.
func (i *Installer) observe(ctx context.Context, g goal) (id string, known *semver.Version, err error) {
	id, err = i.engine.imageID(ctx, g.image)
	if id == "" {
		return "", nil, err
	}
	if v, ok := i.versions.Load(id + g.program); ok {
		return id, v.(*semver.Version), nil
	}
	// A member's image was verified before its container was made.
	members, err := i.engine.containers(ctx, filters.Arg("label", programLabel+"="+g.program))
	for _, c := range members {
		if v, err := semver.NewVersion(c.Labels[versionLabel]); err == nil && c.ImageID == id {
			return id, v, nil
		}
	}
	return id, nil, err
}

// verify refuses an image that holds another etcd. It may run a container, so
// only a change may call it.
func (i *Installer) verify(ctx context.Context, g goal) error {
	defer i.locks.Lock(g.image + g.program)()
	id, known, err := i.observe(ctx, g)
	switch {
	case err != nil:
		return err
	case id == "":
		return fmt.Errorf("the engine does not have the image %s: apply again to pull it", g.image)
	case known != nil:
		return g.accept(*known)
	}
	version, err := i.askVersion(ctx, id, g.program)
	if _, exited := errors.AsType[*host.ExitError](err); exited {
		return change.Refuse("the image %s has no working etcd at %s: check repo and tag, or name the program with etcd_bin (%v)",
			g.image, g.program, err)
	} else if err != nil {
		return fmt.Errorf("ask %s for its version: %w", g.image, err)
	}
	i.versions.Store(id+g.program, &version)
	return g.accept(version)
}

func (i *Installer) askVersion(ctx context.Context, id, program string) (semver.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	facts, err := i.engine.host.Facts(ctx)
	if err != nil {
		return semver.Version{}, err
	}
	env := []string{release.ArchVariable + "=" + facts.Arch}
	out, err := i.engine.runOnce(ctx,
		&container.Config{Image: id, Entrypoint: []string{program}, Cmd: []string{"--version"}, Env: env},
		&container.HostConfig{NetworkMode: "none"})
	if err != nil {
		return semver.Version{}, err
	}
	return release.ParseVersion(out)
}

// imageID is empty for an image that the engine lacks.
func (e *Engine) imageID(ctx context.Context, name string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	api, err := e.api(ctx)
	if err != nil {
		return "", err
	}
	found, err := api.ImageInspect(ctx, name)
	if err != nil && !errdefs.IsNotFound(err) {
		return "", fmt.Errorf("inspect the image %s: %w", name, err)
	}
	return found.ID, nil
}

// Uninstall implements providers.Installer. An image does not show who pulled it,
// so a request with no version or tag stands only for what Install would choose.
func (i *Installer) Uninstall(ctx context.Context, desired providers.Installation, keep []string) (plan change.Plan, err error) {
	g, err := i.choose(ctx, desired)
	name := g.image
	if err != nil || name == "" || slices.Contains(keep, name) {
		return plan, err
	}
	id, users, err := i.usersOf(ctx, name)
	if id == "" || err != nil {
		return plan, err
	}
	facts, err := i.engine.host.Facts(ctx)
	if err != nil {
		return plan, err
	}
	for _, c := range users {
		// A member whose image is not to be kept is gone before the change runs.
		if path.Dir(c.Labels[memberLabel]) != facts.Layout.Members() || c.Image != name {
			plan.Notef("", change.Remark, "the image %s stays, since the container %s uses it", name, strings.TrimPrefix(strings.Join(c.Names, ", "), "/"))
			return plan, nil
		}
	}
	plan.Changes = []change.Change{{
		Kind: change.Uninstall, Subject: name,
		Summary: "remove the image " + name,
		Shared:  i.engine.host.Name() + " remove image " + name,
		Do:      func(ctx context.Context) error { return i.remove(ctx, name) },
	}}
	return plan, nil
}

func (i *Installer) usersOf(ctx context.Context, name string) (id string, users []container.Summary, err error) {
	id, err = i.engine.imageID(ctx, name)
	if id == "" {
		return "", nil, err
	}
	all, err := i.engine.containers(ctx)
	return id, slices.DeleteFunc(all, func(c container.Summary) bool { return c.ImageID != id }), err
}

func (i *Installer) remove(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if id, users, err := i.usersOf(ctx, name); id == "" || err != nil || len(users) > 0 {
		return err
	}
	api, err := i.engine.api(ctx)
	if err != nil {
		return err
	}
	if _, err := api.ImageRemove(ctx, name, image.RemoveOptions{PruneChildren: true}); err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("remove the image %s: %w", name, err)
	}
	return nil
}
