package foreign

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/docker"
	"github.com/etcdform/etcdform/providers/systemd"
)

// podLabel marks a container that a kubelet made in Docker.
const podLabel = "io.kubernetes.pod.name"

// inContainer returns nil unless the process is in a container of Docker's that is no pod's.
func (f *finder) inContainer(ctx context.Context, p process) (*Etcd, error) {
	if !f.facts.Docker {
		return nil, nil
	}
	c, err := f.machine.Docker().Foreign(ctx, p.container)
	if err != nil && len(f.processes.named("kubelet")) > 0 {
		// The kubelet's runtime may be another, beside a Docker that is stopped.
		return nil, context.Cause(ctx)
	} else if c == nil || c.Labels[podLabel] != "" {
		return nil, err
	}
	e, err := p.launch(c.State.Mounts).read(ctx, f.machine)
	if err != nil {
		return nil, err
	}
	return e, f.ownedByContainer(ctx, e, c)
}

func (f *finder) stoppedContainers(ctx context.Context) ([]*Etcd, error) {
	if !f.facts.Docker {
		return nil, nil
	}
	all, err := f.machine.Docker().StoppedForeign(ctx, "etcd")
	if err != nil {
		// An engine that does not answer starts no container.
		return nil, context.Cause(ctx)
	}
	return parallel.TryMap(all, func(c *docker.ForeignContainer) (*Etcd, error) {
		if c == nil || c.Labels[podLabel] != "" || strings.HasSuffix(c.Name, renamedSuffix) {
			return nil, nil
		}
		next, starts := Command{Argv: c.State.Argv, Env: c.State.Env, Dir: c.State.WorkDir}.Unwrap()
		if !starts {
			return nil, nil
		}
		e, err := launch{Command: next, contained: true, mounts: c.State.Mounts}.read(ctx, f.machine)
		if err != nil {
			return nil, err
		}
		if !path.IsAbs(e.Program) {
			e.Program = path.Join("/usr/local/bin", e.Program)
		}
		if e.User, err = userName(ctx, f.machine, c.State.User); err != nil {
			return nil, err
		}
		return e, f.ownedByContainer(ctx, e, c)
	})
}

func (f *finder) ownedByContainer(ctx context.Context, e *Etcd, c *docker.ForeignContainer) error {
	e.Owner = Owner{Container: c.Name, RestartPolicy: c.Restart, RestartRetries: c.Retries}
	e.Image, e.Dropped = c.State.Image, c.Limits
	e.Container = providers.Container{NetworkMode: c.State.Container.NetworkMode, Ports: c.State.Container.Ports}
	switch {
	case c.Labels["com.docker.compose.project"] != "":
		e.Origin = Compose
	case c.Labels["io.rancher.rke.container.name"] != "":
		e.Origin = RKE
	}
	u, err := f.wrapperOf(ctx, c)
	if u.Name != "" {
		e.wrappedBy(u)
		// The wrapper may make the container anew, from files that say more by now.
		e.Forces = e.Forces || slices.ContainsFunc(u.Env, func(entry string) bool { return strings.EqualFold(entry, "ETCD_FORCE_NEW_CLUSTER=true") })
	} else if c.AutoRemove {
		e.Refusal = cmp.Or(e.Refusal, change.Refuse("the container %s is deleted when it stops, so there would be nothing to roll back to", c.Name))
	}
	if strings.Contains(c.State.Container.NetworkMode, ":") || c.Labels["com.docker.swarm.task"] != "" {
		e.Refusal = cmp.Or(e.Refusal, change.Refuse("the container %s belongs to a swarm, or uses the network of another container", c.Name))
	}
	return err
}

// wrapperOf finds the unit that starts a container: by a docker command that still runs, or else by what the unit and
// its script say.
func (f *finder) wrapperOf(ctx context.Context, c *docker.ForeignContainer) (systemd.ForeignUnit, error) {
	name := regexp.MustCompile(`(?:--name[= ]|\bstart +(?:-\S+ +)*)["']?` + regexp.QuoteMeta(c.Name) + `(?:["'\s]|$)`)
	project := c.Labels["com.docker.compose.project.working_dir"]
	for _, p := range f.processes.named("docker") {
		composes := project != "" && p.dir == project && slices.Contains(p.argv, "up")
		if strings.Contains(p.unit, "etcd") && f.facts.Systemd && (composes || name.MatchString(strings.Join(p.argv, " "))) {
			return f.machine.Systemd().ReadForeign(ctx, p.unit)
		}
	}
	units, err := f.namedUnits(ctx)
	if err != nil {
		return systemd.ForeignUnit{}, err
	}
	for _, u := range units {
		text := strings.Join(u.Argv, " ")
		if len(u.Argv) > 0 && !strings.Contains(text, "docker") {
			if text, err = readScript(ctx, f.machine, u.Argv[0]); err != nil {
				return systemd.ForeignUnit{}, err
			}
		}
		if strings.Contains(text, "docker") && (name.MatchString(text) || (project != "" && u.WorkDir == project)) {
			return u, nil
		}
	}
	return systemd.ForeignUnit{}, nil
}

// readScript returns "" for a program that is too large to be one.
func readScript(ctx context.Context, h host.Host, program string) (string, error) {
	const largest = 1 << 16
	if info, err := host.Follow(ctx, h, absolute("/", program)); err != nil || !info.Mode.IsRegular() || info.Size > largest {
		return "", host.UnlessAbsent(err)
	}
	text, err := h.ReadFile(ctx, absolute("/", program))
	return string(text), err
}
