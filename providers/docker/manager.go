package docker

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// The labels of a member's container.
const (
	// memberLabel holds the member's directory, which also tells apart the
	// members of one name under different roots.
	memberLabel     = "etcdform.member"
	definitionLabel = "etcdform.definition"
	userLabel       = "etcdform.user"
	programLabel    = "etcdform.program"
	versionLabel    = "etcdform.version"
)

// Manager is the providers.ServiceManager of one host's containers. A container
// cannot be edited, so what the next start is to use waits in a file on the host.
// It is safe for concurrent use.
type Manager struct {
	engine *Engine
	host   host.Host
	locks  locks
}

var _ providers.ServiceManager = (*Manager)(nil)

// NewManager returns the manager for an engine.
func NewManager(e *Engine) *Manager { return &Manager{engine: e, host: e.host} }

// places are where one service's files are on the host.
type places struct {
	member, definition string
	// stopped names a run that ended badly, but has been stopped since.
	stopped       string
	marker, guard string
}

func (m *Manager) locate(ctx context.Context, s providers.Service) (places, error) {
	if s.Name == "" || s.Name == "." || s.Name == ".." || strings.ContainsAny(s.Name, "/\x00") {
		return places{}, change.Refuse("%q cannot name a member's directory", s.Name)
	}
	facts, err := m.host.Facts(ctx)
	member := facts.Layout.Member(s.Name)
	return places{
		member:     member,
		definition: path.Join(member, "container.json"),
		stopped:    path.Join(member, "stopped"),
		marker:     path.Join(member, "served"),
		guard:      path.Join(member, "guard"),
	}, err
}

// inspected is a container as the engine describes it. Nil stands for none.
type inspected struct{ container.InspectResponse }

// alive includes a container that the engine is about to start again.
func (c *inspected) alive() bool   { return c != nil && c.State.Running }
func (c *inspected) running() bool { return c.alive() && !c.State.Restarting }
func (c *inspected) foreign() bool { return c != nil && c.Config.Labels[memberLabel] == "" }

func (c *inspected) madeFrom(d definition) bool {
	return c != nil && c.Config.Labels[definitionLabel] == d.digest()
}

var containerName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]+$`)

func (m *Manager) find(ctx context.Context, s providers.Service) (places, *inspected, error) {
	at, err := m.locate(ctx, s)
	if err != nil {
		return at, nil, err
	}
	if !containerName.MatchString(s.Unit) {
		return at, nil, change.Refuse(`%q cannot name a container: set container_name to letters, digits, "_", "." and "-"`, s.Unit)
	}
	c, err := m.engine.inspect(ctx, s.Unit)
	if c != nil && !c.foreign() && c.Config.Labels[memberLabel] != at.member {
		return at, nil, change.Refuse("the container %s belongs to the member in %s: remove that member, or choose another container_name", s.Unit, c.Config.Labels[memberLabel])
	}
	return at, c, err
}

func (e *Engine) inspect(ctx context.Context, name string) (*inspected, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	api, err := e.api(ctx)
	if err != nil {
		return nil, err
	}
	found, err := api.ContainerInspect(ctx, name)
	// The engine also answers to the beginning of another container's ID.
	if errdefs.IsNotFound(err) || (err == nil && found.Name != "/"+name) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("inspect the container %s: %w", name, err)
	}
	return &inspected{found}, nil
}
