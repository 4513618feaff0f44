package foreign

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers/systemd"
)

// An Origin is the tool that seems to have set a member up. It is a guess from file names, and only messages use it.
type Origin string

// The origins. The empty one is unknown, as for a member that was set up by hand.
const (
	Kubespray Origin = "kubespray"
	Kubeadm   Origin = "kubeadm"
	Etcdadm   Origin = "etcdadm"
	Autobase  Origin = "autobase"
	Package   Origin = "a package"
	Cookbook  Origin = "the Chef cookbook"
	Compose   Origin = "Docker Compose"
	RKE       Origin = "RKE"
)

func originOf(u systemd.ForeignUnit, e *Etcd) Origin {
	reads := func(files ...string) bool {
		return slices.ContainsFunc(u.EnvironmentFiles, func(file string) bool { return slices.Contains(files, file) })
	}
	switch {
	case reads("/etc/etcd.env", "/etc/etcd-events.env"):
		return Kubespray
	case reads("/etc/etcd/etcd.env") && path.Dir(e.Program) == "/opt/bin":
		return Etcdadm
	case slices.ContainsFunc(u.Argv, func(arg string) bool { return strings.HasPrefix(arg, "-name=") }) && len(u.EnvironmentFiles) == 0:
		return Cookbook
	case host.Within(u.File, "/lib") || host.Within(u.File, "/usr/lib"):
		return Package
	case reads("/etc/etcd/etcd.conf") && strings.HasPrefix(e.Settings.Text("initial_cluster_token"), "etcd-"):
		return Autobase
	}
	return ""
}

// Threat says what could still bring the owner back, or harm the member, once the owner is disarmed.
func (e *Etcd) Threat() string {
	switch e.Origin {
	case Kubespray:
		return "kubespray still manages these hosts: its next run tries to start the old unit, and its reset playbook deletes the data"
	case Kubeadm:
		return "kubeadm writes the static pod again on `kubeadm init phase etcd local`, and `kubeadm reset` can delete the data"
	case Etcdadm:
		return "etcdadm is still installed: `etcdadm reset` removes the member, and deletes the data"
	case Autobase:
		return "autobase still manages these hosts: its playbooks try to start the old unit, and those that deploy or remove etcd delete the data"
	case Package:
		return "the old unit seems to belong to a package: an upgrade cannot start it, but purging the package can delete the data and the user"
	case Cookbook:
		return "Chef still manages these hosts: its next run writes the old unit again, and restarts all members at once"
	case Compose:
		return "`docker compose up` starts the old container again, on the same data"
	case RKE:
		return "`rke up` starts the old container again, on the same data"
	}
	return fmt.Sprintf("if a tool or a script manages the old %s, it may try to start etcd the old way, and must no longer run", e.Owner.Kind())
}
