// Package member installs, starts, watches and restarts one etcd member.
// Services and clusters are both built from it.
package member

import (
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/resolve"
)

// defaultUser runs a system member unless the files name another.
const defaultUser = "etcd"

// Spec is what the files say of one member.
type Spec struct {
	// Name is the member's name in paths; etcd's own is among the Settings.
	Name string
	// Cluster is the etcd_cluster that the member belongs to, if any.
	Cluster string
	Machine *resolve.Machine
	Range   hcl.Range

	InstallMethod, Manager string
	Installation           providers.Installation
	// Declared are the installation blocks for the member's host.
	Declared []Declared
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

	// v2 is what the check for v2 data found. It reads the whole log, so a run does it once.
	v2 *verdict
}

// Declared is an installation block.
type Declared struct {
	Address, Method string
	providers.Installation
}

// Login is how etcdform itself gets in. The files are on the member's host.
type Login struct {
	CertFile, KeyFile  string
	Username, Password string
	// Fallbacks are as in etcd.Endpoint.
	Fallbacks []etcd.Login
}

// Unit is the name of the member's unit or container.
func (s *Spec) Unit() string {
	switch {
	case s.ContainerName != "":
		return s.ContainerName
	case s.DefaultServiceName:
		return "etcd"
	}
	return "etcd-" + s.Name
}

// NodeName is etcd's name for the member.
func (s *Spec) NodeName() string { return s.Settings.Text("name") }

// refusal turns the errors among diagnostics into one error, and the warnings
// into notes. They reach here when only the host can tell which etcd will run.
func (s *Spec) refusal(diags hcl.Diagnostics) (notes []change.Note, err error) {
	var errs []string
	for _, d := range diags {
		at := s.Range
		if d.Subject != nil {
			at = *d.Subject
		}
		text := fmt.Sprintf("%s:%d: %s. %s", path.Clean(at.Filename), at.Start.Line, d.Summary, d.Detail)
		if d.Severity == hcl.DiagError {
			errs = append(errs, text)
		} else {
			notes = append(notes, change.Note{Kind: change.Warning, Text: text})
		}
	}
	if len(errs) > 0 {
		return notes, change.Refuse("%s", strings.Join(errs, "\n"))
	}
	return notes, nil
}
