package cluster

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/systemd"
	"github.com/etcdform/etcdform/resources"
)

// Backup is an etcd_backup block: a timer beside each member of a cluster.
type Backup struct {
	// Name has no dot, which in the names of units parts it from the member's.
	Address, Name       string
	Cluster             *Cluster
	Schedule, Directory string
	Keep                int
}

// backupHomes holds a directory for each cluster, and in that a home for each
// timer. A home is made first and removed last, so it is how a timer is found.
const backupHomes = "/etc/etcdform-backup"

func (b *Backup) home(member string) string {
	return path.Join(backupHomes, b.Cluster.Name, b.Name+"."+member)
}

func (b *Backup) unit(member string) string { return "etcdform-backup-" + b.Name + "." + member }

// prefix starts the names of a timer's snapshots. No name has a plus, so no
// other timer that shares the directory has the same prefix.
func (b *Backup) prefix(member string) string {
	return b.Cluster.Name + "+" + b.Name + "+" + member + "+"
}

// Plan implements change.Resource.
func (b *Backup) Plan(ctx context.Context) (plan change.Plan) {
	o, err := b.Cluster.latest(ctx)
	if err != nil {
		plan.Fail(b.Address, change.Errorf(change.Skipped, "its cluster cannot be seen: %w", err))
		return plan
	}
	nodes := o.where(isWanted)
	changes := make([][]change.Change, len(nodes))
	err = all(nodes, func(n *node) (err error) {
		changes[slices.Index(nodes, n)], err = b.planMember(ctx, o, n)
		return err
	})
	if change.ClassOf(err) == change.Refused {
		plan.Fail(b.Address, err)
		return plan
	}
	if unfounded := b.checkFounded(ctx); unfounded != nil {
		if b.Cluster.Outlook() != resources.Coming {
			plan.Fail(b.Address, unfounded)
			return plan
		}
		plan.Add(b.Address, "", change.Change{Do: b.checkFounded})
	}
	for i, n := range nodes {
		plan.Add(b.Address, n.site.Name(), n.own(changes[i])...)
	}
	b.planRemovals(ctx, &plan, false)
	if err == nil {
		err = all(o.nodes, func(n *node) error { return n.err })
	}
	if err != nil {
		plan.Fail(b.Address, err)
	}
	return plan
}

// checkFounded keeps a certificate from being signed by a CA that no host has.
func (b *Backup) checkFounded(context.Context) error {
	if founded, _ := b.Cluster.Founded(); !founded {
		return change.Errorf(change.Skipped, "its cluster has not been founded, or cannot be seen")
	}
	return nil
}

func (b *Backup) planMember(ctx context.Context, o *observation, n *node) ([]change.Change, error) {
	if err := b.checkMember(ctx, n); err != nil {
		return nil, err
	}
	home := b.home(n.name)
	script := path.Join(home, "backup.sh")
	units, err := n.site.Systemd().DefineTimer(ctx, systemd.Timer{
		Unit: b.unit(n.name), Description: fmt.Sprintf("backup %s of etcd member %s", b.Name, n.name),
		Schedule: b.Schedule, Script: script, Directory: b.Directory,
	})
	if err != nil {
		return nil, err
	}
	access, credentials, err := b.planAccess(ctx, o, n)
	if err != nil {
		return nil, err
	}
	text, err := b.script(n, access)
	if err != nil {
		return nil, err
	}
	directories, err := converge.All(ctx, n.site, converge.Directory{Path: home, Mode: 0o700}, converge.Directory{Path: b.Directory, Mode: 0o700})
	if err != nil {
		return nil, err
	}
	program, err := converge.File{Path: script, Content: text, Mode: 0o600, Show: showBackupSettings}.Plan(ctx, n.site)
	if err != nil {
		return nil, err
	}
	return slices.Concat(directories, credentials, program, units), nil
}

func runsTimers(f host.Facts) bool { return f.Systemd && f.UID == 0 && f.Layout.Root == "" }

func (b *Backup) checkMember(ctx context.Context, n *node) error {
	const instead = "remove the etcd_backup block, and run etcdform snapshot save from a scheduler of your own"
	switch {
	case !n.Facts.Systemd:
		return change.Refuse("etcd_backup needs a systemd timer, and this host does not run systemd: %s", instead)
	case !runsTimers(n.Facts) || n.Choice.Manager == providers.Process:
		return change.Refuse("etcd_backup needs root, and a member that systemd or Docker runs, not a plain process: %s", instead)
	}
	for _, data := range []string{n.Has.DataDir, n.Has.WALDir, n.dir()} {
		if data != "" && (host.Within(b.Directory, data) || host.Within(data, b.Directory)) {
			return change.Refuse("directory %s overlaps the member's %s: give the snapshots a directory of their own", b.Directory, data)
		}
	}
	if n.Program == "" || n.Choice.Manager == providers.Docker {
		return nil
	}
	etcdctl := path.Join(path.Dir(n.Program), "etcdctl")
	there, err := host.Exists(ctx, n.site, etcdctl)
	if err == nil && !there {
		return change.Refuse("etcd_backup needs %s, beside etcd_bin: install it", etcdctl)
	}
	return err
}
