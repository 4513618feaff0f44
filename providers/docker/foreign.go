package docker

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/coreos/go-semver/semver"
	"github.com/docker/docker/api/types/container"
	"github.com/dustin/go-humanize"

	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/providers"
)

// A ForeignContainer is one that another tool made.
type ForeignContainer struct {
	Name   string
	State  providers.State
	Labels map[string]string
	// Restart is the restart policy, and Retries the limit of on-failure.
	Restart string
	Retries int
	// AutoRemove is true if the engine deletes the container when it stops.
	AutoRemove bool
	// Limits describe the resources that the container is held to.
	Limits []string
}

// Foreign returns the container with a name or a full ID, or nil if there is none, or it is etcdform's.
func (e *Engine) Foreign(ctx context.Context, name string) (*ForeignContainer, error) {
	c, err := e.inspect(ctx, name)
	if !c.foreign() {
		return nil, err
	}
	found := &ForeignContainer{
		Name: c.Name[1:], State: c.state(), Labels: c.Config.Labels, AutoRemove: c.HostConfig.AutoRemove,
		Restart: string(c.HostConfig.RestartPolicy.Name), Retries: c.HostConfig.RestartPolicy.MaximumRetryCount,
	}
	found.State.User, _, _ = strings.Cut(c.Config.User, ":")
	if memory := c.HostConfig.Memory; memory > 0 {
		found.Limits = append(found.Limits, "memory limit of "+humanize.IBytes(uint64(memory)))
	}
	if r := c.HostConfig.Resources; r.NanoCPUs+r.CPUQuota+r.CPUShares > 0 || r.CpusetCpus != "" {
		found.Limits = append(found.Limits, "CPU limits")
	}
	if weight := c.HostConfig.BlkioWeight; weight > 0 {
		found.Limits = append(found.Limits, fmt.Sprint("I/O weight of ", weight))
	}
	return found, nil
}

// StoppedForeign returns the containers of other tools that do not run, and whose commands hold a word.
func (e *Engine) StoppedForeign(ctx context.Context, word string) ([]*ForeignContainer, error) {
	all, err := e.containers(ctx)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, c := range all {
		if c.State != container.StateRunning && c.Labels[memberLabel] == "" && strings.Contains(c.Command, word) {
			ids = append(ids, c.ID)
		}
	}
	return parallel.TryMap(ids, func(id string) (*ForeignContainer, error) { return e.Foreign(ctx, id) })
}

// onForeign does nothing where the name has no container, or one of etcdform's.
func (e *Engine) onForeign(ctx context.Context, name, verb string, do func(context.Context, *inspected) error) error {
	ctx, cancel := context.WithTimeout(ctx, providers.StopTimeout+callTimeout)
	defer cancel()
	c, err := e.inspect(ctx, name)
	if !c.foreign() {
		return err
	}
	if err := do(ctx, c); err != nil {
		return fmt.Errorf("%s the container %s: %w", verb, name, err)
	}
	return nil
}

// SetRestart sets the restart policy of another tool's container.
func (e *Engine) SetRestart(ctx context.Context, name, policy string, retries int) error {
	return e.onForeign(ctx, name, "update", func(ctx context.Context, c *inspected) error {
		desired := container.RestartPolicy{Name: container.RestartPolicyMode(policy), MaximumRetryCount: retries}
		if current := c.HostConfig.RestartPolicy; current.IsSame(&desired) || (current.IsNone() && desired.IsNone()) {
			return nil
		}
		_, err := c.api.ContainerUpdate(ctx, c.ID, container.UpdateConfig{RestartPolicy: desired})
		return err
	})
}

// StopForeign stops another tool's container.
func (e *Engine) StopForeign(ctx context.Context, name string) error {
	return e.onForeign(ctx, name, "end", func(ctx context.Context, c *inspected) error { return c.stop(ctx) })
}

// StartForeign starts another tool's container.
func (e *Engine) StartForeign(ctx context.Context, name string) error {
	return e.onForeign(ctx, name, "start", func(ctx context.Context, c *inspected) error {
		return c.api.ContainerStart(ctx, c.ID, container.StartOptions{})
	})
}

// RenameForeign renames another tool's container.
func (e *Engine) RenameForeign(ctx context.Context, from, to string) error {
	return e.onForeign(ctx, from, "rename", func(ctx context.Context, c *inspected) error { return c.api.ContainerRename(ctx, c.ID, to) })
}

// Request returns the repo and the tag with which the files ask for an image. Each is empty where the default does.
func Request(image string, version semver.Version) (repo, tag string) {
	repo, tag = splitImage(image)
	if _, digest, pinned := strings.Cut(image, "@"); pinned {
		tag = cmp.Or(tag, "v"+version.String()) + "@" + digest
	}
	if repo == defaultRepo {
		repo = ""
	}
	if tag == "v"+version.String() {
		tag = ""
	}
	return repo, tag
}
