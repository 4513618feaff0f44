package backup

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/internal/status"
	"github.com/etcdform/etcdform/providers/systemd"
)

// Timers is an etcd_backup block: a timer beside each member of a cluster.
type Timers struct {
	// Name has no dot, since a dot separates it from the member's name in a unit's name.
	Address, Name       string
	Schedule, Directory string
	Keep                int

	ClusterSpec *spec.Cluster
	// Cluster is nil when the files no longer have the cluster. The timers can then only be removed.
	Cluster Cluster
	// Hosts has each member's host. Sites are searched for the timers of former members.
	Hosts site.Hosts
	Sites []*site.Site

	// plans counts the calls of Plan. The first is a preview, which the engine makes before the cluster has taken any step.
	plans int
}

func (b *Timers) previews() bool { return b.plans <= 1 }

// Cluster is what the run has learned of the cluster so far.
type Cluster interface {
	Availability() connect.Availability
	CheckExists() error
	Latest(ctx context.Context) ([]site.Placement, error)
	// Credentials have no CA if etcdform issues no client's certificate. With preview, they follow the cluster's planned steps.
	Credentials(ctx context.Context, preview bool) (pki.Credentials, error)
	// HostError is why a host is not worth asking again, or nil.
	HostError(*site.Site) error
}

// declared returns what the files say of a member, or nil for a former member.
func (b *Timers) declared(n site.Placement) *spec.ClusterMember {
	for _, m := range b.ClusterSpec.Members {
		if m.Spec.Name == n.Name && b.Hosts[m.Spec.Host] == n.Site {
			return m
		}
	}
	return nil
}

// backupHomes holds a directory for each cluster, and in that a home for each
// timer. A home is made first and removed last, so it is how a timer is found.
const backupHomes = "/etc/etcdform-backup"

func (b *Timers) home(member string) string {
	return path.Join(backupHomes, b.ClusterSpec.Name, b.Name+"."+member)
}

func (b *Timers) unit(member string) string { return "etcdform-backup-" + b.Name + "." + member }

// prefix starts the names of a timer's snapshots. No name has a plus, so no
// other timer that shares the directory has the same prefix.
func (b *Timers) prefix(member string) string {
	return b.ClusterSpec.Name + "+" + b.Name + "+" + member + "+"
}

func (b *Timers) Plan(ctx context.Context) (plan change.Plan) {
	b.plans++
	all, err := b.Cluster.Latest(ctx)
	var credentials pki.Credentials
	if err == nil {
		credentials, err = b.Cluster.Credentials(ctx, b.previews())
	}
	if err != nil {
		return plan.Fail(b.Address, change.Errorf(change.Skipped, "its cluster is unreachable: %w", err))
	}
	members := slices.DeleteFunc(slices.Clone(all), func(n site.Placement) bool { return n.Member == nil || b.declared(n) == nil })
	changes, err := site.Map(members, func(n site.Placement) ([]change.Change, error) { return b.planMember(ctx, n, credentials) })
	if change.ClassOf(err) == change.Refused {
		return plan.Fail(b.Address, err)
	}
	if missing := b.Cluster.CheckExists(); missing != nil {
		if b.Cluster.Availability() != connect.Starting {
			return plan.Fail(b.Address, missing)
		}
		plan.Add(b.Address, "", change.Change{Do: func(context.Context) error { return b.Cluster.CheckExists() }})
	}
	for i, n := range members {
		plan.Add(b.Address, n.Site.Name(), change.Label(n.Label(), changes[i])...)
	}
	b.planRemovals(ctx, &plan, false)
	if err == nil {
		err = site.ForEach(all, func(n site.Placement) error { return n.Unreachable })
	}
	if err != nil {
		plan.Fail(b.Address, err)
	}
	return plan
}

func (b *Timers) planMember(ctx context.Context, n site.Placement, credentials pki.Credentials) ([]change.Change, error) {
	if err := b.checkMember(ctx, n); err != nil {
		return nil, err
	}
	home := b.home(n.Name)
	script := path.Join(home, "backup.sh")
	units, err := n.Site.Systemd().DefineTimer(ctx, systemd.Timer{
		Unit: b.unit(n.Name), Description: fmt.Sprintf("backup %s of etcd member %s", b.Name, n.Name),
		Schedule: b.Schedule, Script: script, Directory: b.Directory,
	})
	if err != nil {
		return nil, err
	}
	access, login, err := b.planAccess(ctx, n, credentials)
	if err != nil {
		return nil, err
	}
	text, err := b.script(n, access)
	if err != nil {
		return nil, err
	}
	directories, err := converge.All(ctx, n.Site, converge.Directory{Path: home, Mode: 0o700}, converge.Directory{Path: b.Directory, Mode: 0o700})
	if err != nil {
		return nil, err
	}
	program, err := converge.File{Path: script, Content: text, Mode: 0o600, Show: showBackupSettings}.Plan(ctx, n.Site)
	if err != nil {
		return nil, err
	}
	return slices.Concat(directories, login, program, units), nil
}

func runsTimers(f host.Facts) bool { return f.Systemd && f.UID == 0 && f.Layout.Root == "" }

func (b *Timers) checkMember(ctx context.Context, n site.Placement) error {
	const instead = "remove the etcd_backup block, and run " + hint.Save + " from a scheduler of your own"
	switch {
	case n.Member.Refusal != nil:
		return n.Member.Refusal
	case !n.Member.Facts.Systemd:
		return change.Refuse("etcd_backup needs a systemd timer, and this host does not run systemd: %s", instead)
	case !runsTimers(n.Member.Facts) || !n.Member.Manager.Properties().Boots:
		return change.Refuse("etcd_backup needs root, and a member that systemd or Docker runs, not a plain process: %s", instead)
	}
	for _, data := range []string{n.Member.Current.DataDir, n.Member.Current.WALDir, n.Member.Facts.Layout.Member(n.Name)} {
		if data != "" && (host.Within(b.Directory, data) || host.Within(data, b.Directory)) {
			return change.Refuse("directory %s overlaps the member's %s: give the snapshots a directory of their own", b.Directory, data)
		}
	}
	if n.Member.Spec.Program == "" || !n.Member.Installer.OnHost() {
		return nil
	}
	etcdctl := path.Join(path.Dir(n.Member.Spec.Program), "etcdctl")
	there, err := host.Exists(ctx, n.Site, etcdctl)
	if err == nil && !there {
		return change.Refuse("etcd_backup needs %s, beside etcd_bin: install it", etcdctl)
	}
	return err
}

// backupStamp is how the script ends the name of a snapshot.
const backupStamp = "20060102T150405Z.db"

// Status reports on each member's timer and snapshots.
func (b *Timers) Status(ctx context.Context) []status.Backup {
	return parallel.Map(b.ClusterSpec.Members, func(m *spec.ClusterMember) status.Backup {
		row := status.Backup{Name: b.Name, Member: m.Spec.Name, Host: b.Hosts[m.Spec.Host].Name()}
		if err := b.observeTimer(ctx, m, &row); err != nil {
			row.Detail = "its host is unreachable: " + err.Error()
		}
		return row
	})
}

func (b *Timers) observeTimer(ctx context.Context, m *spec.ClusterMember, row *status.Backup) error {
	facts, err := b.Hosts[m.Spec.Host].Facts(ctx)
	if err != nil {
		return err
	}
	if !runsTimers(facts) {
		row.Detail = "its timer needs systemd and root"
		return nil
	}
	names, err := b.Hosts[m.Spec.Host].ReadDir(ctx, b.Directory)
	if host.UnlessAbsent(err) != nil {
		return err
	}
	prefix, unit := b.prefix(m.Spec.Name), b.unit(m.Spec.Name)
	for _, name := range names {
		// A suspect snapshot has no time.
		if entry, ok := b.entryOf(name); ok && strings.HasPrefix(name, prefix) && entry.Time.After(row.Newest) {
			row.Newest, row.File = entry.Time, path.Join(b.Directory, name)
		}
	}
	timer, err := b.Hosts[m.Spec.Host].Systemd().ObserveTimer(ctx, unit)
	row.Failed = timer.Failed
	if timer.Failed {
		row.Detail = "the last run failed: see journalctl -u " + unit + ".service"
	} else if !timer.Active {
		row.Detail = "its timer does not run: " + hint.Apply + " starts it"
	}
	return err
}
