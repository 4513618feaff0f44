// Package spec holds the desired state as plain values. Package config makes them from the files, and nothing changes
// them afterwards.
package spec

import (
	"time"

	"github.com/coreos/go-semver/semver"
	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/providers"
)

// Member is what the files say of one member.
type Member struct {
	// Name is the member's name in paths; etcd's own is among the Settings.
	Name string
	// Cluster is the etcd_cluster that the member belongs to, if any.
	Cluster string
	// Adopt and AllowMove are attributes of that cluster.
	Adopt     string
	AllowMove bool
	// Host is the address of the member's host block, or empty for this machine.
	Host  string
	Range hcl.Range

	InstallMethod, Manager string
	Installation           providers.Installation
	// Installations are the installation blocks for the member's host.
	Installations []Installation
	// MayInstall is false when the member must find its etcd there.
	MayInstall bool
	// Program is an etcd that etcdform does not manage.
	Program string

	Settings flags.Settings
	// Sensitive names the settings whose values come from sensitive variables.
	Sensitive  []string
	ConfigFile string
	ExtraFlags []string
	// Env is in NAME=VALUE form, sorted.
	Env []string

	// RunUser is empty for the default.
	RunUser            string
	DefaultServiceName bool
	UnitOptions        []providers.UnitOption

	ContainerName, HostDataPath string
	Container                   providers.Container

	Timeout     time.Duration
	AutoRestart bool
	Login       Login
}

// Installation is an installation block.
type Installation struct {
	Address, Method string
	providers.Installation
}

func (d Installation) Offers(v *semver.Version) bool {
	return v == nil || (d.Version != nil && *d.Version == *v)
}

// Login is how etcdform authenticates to the member. The files are on the member's host.
type Login struct {
	CertFile, KeyFile  string
	Username, Password string
	// Fallbacks are as in etcd.Endpoint.
	Fallbacks []etcd.Login
}

// Unit is the name of the member's unit or container.
func (s *Member) Unit() string {
	switch {
	case s.ContainerName != "":
		return s.ContainerName
	case s.DefaultServiceName:
		return "etcd"
	}
	return "etcd-" + s.Name
}

// NodeName is etcd's name for the member.
func (s *Member) NodeName() string { return s.Settings.Text("name") }

// The actions of a service.
const (
	ActionCreate  = "create"
	ActionStart   = "start"
	ActionStop    = "stop"
	ActionRestart = "restart"
	ActionDelete  = "delete"
)
