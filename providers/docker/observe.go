package docker

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

func (m *Manager) Observe(ctx context.Context, s providers.Service) (state providers.State, err error) {
	at, c, err := m.find(ctx, s)
	if err != nil {
		return state, err
	}
	if c != nil {
		state = c.state()
	} else if file, err := m.host.ReadFile(ctx, at.definition); host.UnlessAbsent(err) != nil {
		return state, err
	} else if d := converge.FromJSON[definition](file); d.Name == s.Unit {
		state = providers.State{
			Defined: true, Argv: d.Argv, Env: d.Env, User: d.User, Image: d.Image, Mounts: d.Mounts, WorkDir: d.WorkDir,
			Container: providers.Container{NetworkMode: d.Network, Ports: d.Ports, Volumes: d.Volumes},
		}
	}
	if state.Guarded, err = host.Exists(ctx, m.host, at.marker); err != nil || c == nil {
		return state, err
	}
	if c.endedBadly() {
		stopped, err := m.host.ReadFile(ctx, at.stopped)
		state.Crashed = string(stopped) != c.ending()
		return state, host.UnlessAbsent(err)
	}
	if state.Running && !state.Foreign {
		state.Tainted = m.taint(ctx, c)
	}
	return state, nil
}

func (c *inspected) state() providers.State {
	policy := c.HostConfig.RestartPolicy
	state := providers.State{
		Defined: true, Foreign: c.foreign(), Enabled: policy.IsAlways() || (policy.IsUnlessStopped() && c.alive()),
		Running: c.running(), Crashed: c.State.Restarting, Instance: c.ID + " " + c.State.StartedAt, PID: c.State.Pid,
		Argv: append([]string{c.Path}, c.Args...), Env: c.environment(), User: c.Config.Labels[userLabel], Image: c.Config.Image,
		WorkDir:   cmp.Or(c.Config.WorkingDir, "/"),
		Container: providers.Container{NetworkMode: string(c.HostConfig.NetworkMode), Volumes: c.HostConfig.Binds},
	}
	if c.HostConfig.NetworkMode.IsDefault() {
		state.Container.NetworkMode = "bridge"
	}
	for port, bindings := range c.HostConfig.PortBindings {
		for _, b := range bindings {
			text := net.JoinHostPort(b.HostIP, b.HostPort) + ":" + strings.TrimSuffix(string(port), "/tcp")
			state.Container.Ports = append(state.Container.Ports, strings.TrimLeft(text, ":"))
		}
	}
	slices.Sort(state.Container.Ports)
	for _, m := range c.Mounts {
		if m.Source != "" {
			state.Mounts = append(state.Mounts, providers.Mount{Source: m.Source, Target: m.Destination, Writable: m.RW})
		}
	}
	return state
}

// endedBadly is true after a failed start, and after an exit that SIGTERM does
// not explain.
func (c *inspected) endedBadly() bool {
	const terminated = 128 + 15
	return !c.alive() && (c.State.Error != "" || (c.State.ExitCode != 0 && c.State.ExitCode != terminated))
}

// ending tells one end of the container from another.
func (c *inspected) ending() string {
	return fmt.Sprintln(c.ID, c.State.StartedAt, c.State.Error)
}

// taint says which mounted file the container sees otherwise than the host does.
// A mount holds on to the file that was there at the start, so a certificate that
// is renewed by a rename never reaches etcd. What cannot be read counts as sound.
func (m *Manager) taint(ctx context.Context, c *inspected) string {
	for _, file := range c.HostConfig.Mounts {
		if !file.ReadOnly || file.Source != file.Target {
			continue
		}
		if info, err := host.Follow(ctx, m.host, file.Source); err != nil || !info.Mode.IsRegular() {
			continue
		}
		isConfig := slices.Contains(c.Args, "--config-file="+file.Target)
		outside, outsideErr := m.host.ReadFile(ctx, file.Source)
		inside, insideErr := m.host.ReadFile(ctx, fmt.Sprintf("/proc/%d/root%s", c.State.Pid, file.Target))
		var replaced bool
		switch {
		case outsideErr != nil || insideErr != nil:
			replaced = !isConfig && m.unlinked(ctx, c.State.Pid, file.Target)
		case isConfig:
			if _, intact := converge.Unseal(inside); !intact {
				return "its configuration file had been edited"
			}
			replaced = !slices.Equal(lastingLines(inside), lastingLines(outside))
		default:
			replaced = !bytes.Equal(inside, outside)
		}
		if replaced {
			return file.Source + " was replaced after the container started"
		}
	}
	return ""
}

// lastingLines drops what etcd reads only while its data directory is empty.
func lastingLines(config []byte) []string {
	text, _ := converge.Unseal(config)
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return strings.HasPrefix(line, "initial-cluster") })
}

var mountEscapes = strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)

// unlinked asks the mount table, which anyone may read, whether a mounted file
// has lost its name.
func (m *Manager) unlinked(ctx context.Context, pid int, target string) bool {
	table, _ := m.host.ReadFile(ctx, fmt.Sprintf("/proc/%d/mountinfo", pid))
	return bytes.Contains(table, []byte("//deleted "+mountEscapes.Replace(target)+" "))
}
