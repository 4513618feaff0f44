package config

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/etcdform/etcdform/internal/config/schema"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/docker"
)

// dockerName is Docker's rule for the names of containers and networks.
var dockerName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]+$`)

func (r *reader) checkImage(i providers.Installation) {
	if err := docker.CheckImage(i.Repo, ""); r.known("repo") != nil && err != nil {
		r.invalid("repo", "%v.", err)
	} else if err := docker.CheckImage(i.Repo, i.Tag); r.known("tag") != nil && err != nil {
		r.invalid("tag", "%v.", err)
	}
}

// checkDockerAttributes reports Docker's attributes on a binary, and a binary's on Docker.
// If the files choose neither, the plan reports them once it has observed the host.
func (r *reader) checkDockerAttributes(isDocker, isBinary bool) {
	for _, name := range append(schema.Image.Names(), schema.Container.Names()...) {
		if isBinary && r.has(name) {
			r.errorf(name, name+" needs Docker", "This block does not use Docker, so %s would have no effect.", name)
		}
	}
	for _, name := range append(schema.Download.Names(), "unit_options") {
		if isDocker && r.has(name) {
			r.errorf(name, name+" does not apply to Docker", "This block uses Docker, so %s would have no effect.", name)
		}
	}
}

func (r *reader) container(s *spec.Member) {
	isDocker := s.Manager == providers.Docker || s.InstallMethod == providers.Docker
	isBinary := !slices.Contains([]string{"", providers.Auto, providers.Docker}, s.Manager) || s.InstallMethod == providers.Binary
	if isDocker && isBinary {
		r.errorf("install_method", "Conflicting attributes",
			"An image runs only under Docker, and a binary only outside it. "+
				"Give install_method or service_manager, and the other follows.")
		return
	}
	r.checkDockerAttributes(isDocker, isBinary)
	r.exclusive("default_service_name", "container_name")
	s.ContainerName = r.text("container_name")
	s.HostDataPath = r.dataDirectory("host_data_path")
	s.Container = providers.Container{NetworkMode: r.text("network_mode"), Ports: r.commaList("port"), Volumes: r.list("volumes")}
	if r.has("container_name") && !dockerName.MatchString(s.ContainerName) {
		r.invalid("container_name", "A container's name has two or more letters, digits, and after the first character _ . and -.")
	}
	mode := cmp.Or(s.Container.NetworkMode, "host")
	if !dockerName.MatchString(mode) || mode == "none" {
		r.invalid("network_mode",
			`network_mode must be "host", "bridge" or the name of a Docker network: etcdform has to reach the member.`)
	}
	for _, port := range s.Container.Ports {
		r.invalidIf("port", docker.CheckPort(port))
	}
	for _, volume := range s.Container.Volumes {
		r.invalidIf("volumes", docker.CheckVolume(volume))
	}
	if mode == "host" && len(s.Container.Ports) > 0 && !isBinary {
		r.warnf("port", "port has no effect",
			`On the host's network etcd listens at its own URLs. Remove port, or set network_mode = "bridge".`)
		s.Container.Ports = nil
	}
}
