package docker

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/go-connections/nat"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/providers"
)

const hostNetwork = "host"

// noSELinuxLabel lets a container use the host's files under SELinux. Relabelling them instead would take certificates and
// log directories away from the host's other programs. It is no part of a definition, so it replaces no container.
const noSELinuxLabel = "label=disable"

const stopSeconds = int(providers.StopTimeout / time.Second)

// A definition has the properties of a container that change only by creating a new container.
type definition struct {
	Name    string            `json:"name"`
	Image   string            `json:"image"`
	Version string            `json:"version"`
	Argv    []string          `json:"argv"`
	Env     []string          `json:"env,omitempty"`
	User    string            `json:"user,omitempty"`
	WorkDir string            `json:"work_dir"`
	Network string            `json:"network"`
	Ports   []string          `json:"ports,omitempty"`
	Volumes []string          `json:"volumes,omitempty"`
	Mounts  []providers.Mount `json:"mounts"`
}

func definitionOf(s providers.Service) (d definition, err error) {
	d = definition{
		Name: s.Unit, Image: s.Image, Version: s.Version.String(), Argv: s.Argv(), Env: s.Env, User: s.User,
		WorkDir: cmp.Or(s.Container.DataDir, s.DataDir), Network: cmp.Or(s.Container.NetworkMode, hostNetwork), Volumes: s.Container.Volumes,
	}
	if d.Network != hostNetwork {
		d.Ports = s.Container.Ports
	}
	switch {
	case len(s.UnitOptions) > 0:
		return d, change.Refuse("unit_options need systemd, but this member runs in a container")
	case s.LowPort && d.Network == hostNetwork && s.User != "" && s.User != "root":
		return d, change.Refuse("in a container on the host's network only root can listen below port 1024: " +
			"leave run_user out, or choose another port")
	}
	if err := s.CheckText(); err != nil {
		return d, err
	}
	for _, text := range d.Ports {
		if err := CheckPort(text); err != nil {
			return d, change.Refuse("%v", err)
		}
	}
	d.Mounts, err = mountsOf(s, d.WorkDir)
	return d, err
}

func (d definition) digest() string { return fmt.Sprintf("%x", sha256.Sum256(converge.JSON(d))) }

// show is for diffs, and has no variable's value.
func (d definition) show() string {
	var out strings.Builder
	add := func(kind string, values ...string) {
		for _, v := range values {
			if quoted := strconv.Quote(v); quoted != `"`+v+`"` {
				v = quoted
			}
			if v != "" {
				out.WriteString(kind + " " + v + "\n")
			}
		}
	}
	add("image", d.Image)
	add("user", d.User)
	add("network", d.Network)
	add("port", d.Ports...)
	for _, m := range d.Mounts {
		if m.Writable {
			add("mount", m.Source+":"+m.Target)
		} else {
			add("mount", m.Source+":"+m.Target+":ro")
		}
	}
	add("volume", d.Volumes...)
	add("env", providers.HideValues(d.Env)...)
	if len(d.Argv) > 0 {
		add("run", d.Argv[0])
		add(" ", d.Argv[1:]...)
	}
	return out.String()
}

// container is d in the engine's terms, without guard or restart policy.
func (d definition) container(at places, userIDs string) (*container.Config, *container.HostConfig) {
	config := &container.Config{
		// An entrypoint replaces both the image's own and its command.
		Image: d.Image, Entrypoint: d.Argv[:1], Cmd: d.Argv[1:],
		Env: d.Env, User: userIDs, WorkingDir: d.WorkDir, StopTimeout: new(stopSeconds), ExposedPorts: nat.PortSet{},
		Labels: map[string]string{
			memberLabel: at.member, definitionLabel: d.digest(), userLabel: d.User, programLabel: d.Argv[0], versionLabel: d.Version,
		},
	}
	hostConfig := &container.HostConfig{
		NetworkMode: container.NetworkMode(d.Network), PortBindings: nat.PortMap{}, SecurityOpt: []string{noSELinuxLabel},
		LogConfig: container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": "10m", "max-file": "5"}},
	}
	for _, text := range d.Volumes {
		if strings.Contains(text, ":") {
			hostConfig.Binds = append(hostConfig.Binds, text)
		} else {
			hostConfig.Mounts = append(hostConfig.Mounts, mount.Mount{Type: mount.TypeVolume, Target: text})
		}
	}
	for _, m := range d.Mounts {
		hostConfig.Mounts = append(hostConfig.Mounts, bind(m))
	}
	for _, text := range d.Ports {
		mappings, _ := parsePort(text) // definitionOf has checked it
		for _, m := range mappings {
			config.ExposedPorts[m.Port] = struct{}{}
			hostConfig.PortBindings[m.Port] = append(hostConfig.PortBindings[m.Port], m.Binding)
		}
	}
	return config, hostConfig
}
