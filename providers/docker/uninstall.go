package docker

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/providers"
)

// Uninstall implements providers.Installer. An image does not show who pulled it,
// so a request with no version or tag stands only for what Install would choose.
func (i *Installer) Uninstall(ctx context.Context, desired providers.Installation, keep []string) (plan change.Plan, err error) {
	name := i.choose(desired).image
	if name == "" || slices.Contains(keep, name) {
		return plan, nil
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
	if id, err = i.engine.imageID(ctx, name); id == "" {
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
