package resolve

import (
	"fmt"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// Request is what is known before the choice. Empty and "auto" leave it open.
type Request struct {
	Installer, Manager string
	// Existing is the manager that already has the member.
	Existing string
}

// Choice is an installer, a manager and why.
type Choice struct {
	Installer, Manager, Reason string
}

// Choose decides from the request and the host's facts alone.
func Choose(r Request, f host.Facts) (Choice, error) {
	c := Choice{Installer: r.Installer}
	switch {
	case explicit(r.Manager):
		c.Manager, c.Reason = r.Manager, "as the files ask"
	case r.Installer == providers.Docker:
		c.Manager, c.Reason = providers.Docker, "because etcd is installed as an image"
	case r.Existing != "":
		c.Manager, c.Reason = r.Existing, "which already has this member"
	case f.Local && f.UID != 0:
		c.Manager, c.Reason = providers.Process, "because this run is not root"
	case f.Layout.Root != "":
		c.Manager, c.Reason = providers.Process, "because every path is kept under "+f.Layout.Root
	case f.Systemd:
		c.Manager, c.Reason = providers.Systemd, "which the host runs"
	case f.Local:
		c.Manager, c.Reason = providers.Process, "because systemd does not run here"
	case f.Docker && r.Installer != providers.Binary:
		c.Manager, c.Reason = providers.Docker, "because the host has that and no systemd"
	case f.Docker:
		return c, change.Refuse(`the host has Docker but no systemd to run a binary: leave install_method out, or set service_manager = "process" for a member that does not survive a reboot`)
	default:
		return c, change.Refuse(`the host runs neither systemd nor Docker: install one, or set service_manager = "process" for a member that does not survive a reboot`)
	}
	if !explicit(c.Installer) {
		c.Installer = providers.Binary
		if c.Manager == providers.Docker {
			c.Installer = providers.Docker
		}
	}
	return c, c.check(r, f)
}

func explicit(name string) bool { return name != "" && name != providers.Auto }

func (c Choice) check(r Request, f host.Facts) error {
	switch {
	case r.Existing != "" && c.Manager != r.Existing:
		return change.Refuse(`the member runs under %s, and etcdform does not move it to %s: keep service_manager = %q, or apply action = "delete" first, which keeps the data`,
			r.Existing, c.Manager, r.Existing)
	case c.Installer == providers.Binary && c.Manager == providers.Docker:
		return change.Refuse("a binary installation cannot run under Docker: leave install_method out")
	case c.Manager != providers.Systemd:
		return nil
	case f.UID != 0:
		return change.Refuse(`systemd units need root: run etcdform with sudo, or set service_manager = "process"`)
	case f.Layout.Root != "":
		return change.Refuse("--root keeps every path under %s, which a systemd unit cannot be: leave out --root or the choice of systemd", f.Layout.Root)
	case !f.Systemd:
		return change.Refuse(`systemd does not run on this host: use etcd_service or etcd_service_manager without service_manager, and etcdform chooses a manager that does`)
	}
	return nil
}

// Explain is the choice as the plan states it.
func (c Choice) Explain(v semver.Version) string {
	if c.Manager == providers.Process {
		return fmt.Sprintf("etcd %s runs as a plain process, %s; it does not survive a reboot", v, c.Reason)
	}
	return fmt.Sprintf("etcd %s runs under %s, %s", v, c.Manager, c.Reason)
}
