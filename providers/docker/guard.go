package docker

import (
	"context"
	"path"
	"strings"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// A guardLink is a symbolic link that the container mounts. The engine follows it
// at every start and fails if it dangles, so pointing it at the data guards a
// container that has no shell, without making a new one.
type guardLink struct {
	path string
	// armed and idle are its targets. They are directories: a mounted file would
	// keep its space after a defragmentation has replaced it. Without its database
	// alone, etcd replays the whole log or exits, and so never serves less than it had.
	armed, idle string
}

// guardLinks are named for the engine's error, which says little but their path.
func guardLinks(s providers.Service, at places) [2]guardLink {
	idle := path.Join(at.guard, "idle")
	return [2]guardLink{
		{path.Join(at.guard, "has-served-before-and-needs-its-wal"), s.WAL(), idle},
		{path.Join(at.guard, "has-served-before-and-needs-its-db"), path.Dir(s.Database()), idle},
	}
}

func (l guardLink) target(on bool) string {
	if on {
		return l.armed
	}
	return l.idle
}

func (l guardLink) mount() providers.Mount {
	return providers.Mount{Source: l.path, Target: "/.etcdform/" + path.Base(l.path)}
}

// Guard implements providers.ServiceManager. The marker decides; Define and Start
// put the links right after a kill between the two.
func (m *Manager) Guard(ctx context.Context, s providers.Service, on bool) error {
	at, err := m.locate(ctx, s)
	if err != nil {
		return err
	}
	defer m.locks.Lock(s.Name)()
	if err := m.linkGuard(ctx, s, at, on); err != nil {
		return err
	}
	return providers.Mark(ctx, m.host, at.marker, on)
}

func (m *Manager) linkGuard(ctx context.Context, s providers.Service, at places, on bool) error {
	links := guardLinks(s, at)
	if !on {
		// Writing a file makes its directory.
		if err := m.host.WriteFile(ctx, path.Join(links[1].idle, "empty"), strings.NewReader(""), host.Access{Mode: 0o644}); err != nil {
			return err
		}
	}
	for _, link := range links {
		if err := m.host.Symlink(ctx, link.target(on), link.path); err != nil {
			return err
		}
	}
	return nil
}

type guardState struct {
	on bool
	// linked is true when the links agree with on.
	linked bool
	// refusal is why the member may not start, or nil.
	refusal error
}

func (g guardState) blocks() bool { return g.refusal != nil }

func (m *Manager) observeGuard(ctx context.Context, s providers.Service, at places) (g guardState, err error) {
	if g.on, err = host.Exists(ctx, m.host, at.marker); err != nil {
		return g, err
	}
	links := guardLinks(s, at)
	if g.on {
		g.linked = true
		g.refusal, err = providers.CheckData(ctx, m.host, s)
	} else {
		g.linked, err = host.Exists(ctx, m.host, links[0].idle)
	}
	if err != nil {
		return g, err
	}
	for _, link := range links {
		info, err := m.host.Stat(ctx, link.path)
		if host.UnlessAbsent(err) != nil {
			return g, err
		}
		g.linked = g.linked && info.Link == link.target(g.on)
	}
	return g, nil
}
