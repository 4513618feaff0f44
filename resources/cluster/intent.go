package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/coreos/go-semver/semver"
	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/providers"
)

// intent is what the files want of a node.
type intent struct {
	settings flags.Settings
	want     member.Wanted
	// coming are the certificate files, written or about to be.
	coming map[string][]byte
	// prepare are the changes that disturb no member: binaries, certificates, and
	// the files of a member that needs no restart.
	prepare []change.Change
	// stale is why the process needs a restart, and define what that writes.
	stale  string
	define []change.Change
	// renewing is true when prepare issues certificates.
	renewing bool
	notes    []change.Note
	// unmoved is the refusal to use directories that the node's data is not in yet.
	unmoved error
}

// oldestEtcd is the first with learners.
var oldestEtcd = semver.Version{Major: 3, Minor: 4}

// CheckVersion refuses an etcd that a cluster cannot be managed on.
func CheckVersion(v semver.Version) error {
	if v.LessThan(oldestEtcd) {
		return change.Refuse("a cluster needs etcd 3.4 or later, which has learners; for %s use etcd_service", v)
	}
	return nil
}

// intend works out each wanted node's intent, and refuses what cannot be done.
func (o *observation) intend(ctx context.Context) error {
	wanted := o.where(isWanted)
	if err := all(wanted, func(n *node) error {
		err := o.intendNode(ctx, n)
		if _, ok := errors.AsType[*member.DataMove](err); ok && o.state.Exists() {
			n.unmoved, err = err, nil
		}
		return err
	}); err != nil {
		return err
	}
	versions := o.versions()
	for i, n := range o.nodes {
		if !n.seen() || n.wanted == nil {
			continue
		}
		if n.want.Version.Minor > wanted[0].want.Version.Minor+1 || wanted[0].want.Version.Minor > n.want.Version.Minor+1 {
			return change.Refuse("members %s and %s would run etcd %s and %s, more than one minor apart", wanted[0].name, n.name, wanted[0].want.Version, n.want.Version)
		}
		state, has := &o.state.Nodes[i], o.oldest()
		if n.HasData {
			has = n.Version()
		}
		state.Unmoved = n.unmoved != nil
		state.Stale = n.stale != "" && n.AutoRestart
		state.Upgrades = has != nil && *has != n.want.Version && (n.HasData || !slices.Contains(versions.Members, n.want.Version))
		state.NextMinor = state.Upgrades && has.Minor < n.want.Version.Minor
	}
	if !o.state.Exists() {
		return nil
	}
	return all(wanted, func(n *node) error {
		if has := n.Version(); n.HasData && has != nil && *has == n.want.Version {
			return nil
		}
		if err := versions.Check(n.want.Version); err != nil {
			return err
		}
		notes, err := n.CheckData(ctx, n.access, n.want.Version)
		n.notes = append(n.notes, notes...)
		return err
	})
}

func (o *observation) intendNode(ctx context.Context, n *node) error {
	if err := o.checkTLSStays(n, o.state.Exists()); err != nil {
		return err
	}
	n.settings = n.wanted.Settings(o.TLS.Enabled, n.Facts.Layout)
	etcd, install, err := n.Install(ctx, o.oldest)
	if err != nil {
		return err
	}
	if err := CheckVersion(etcd.Version); err != nil {
		return err
	}
	n.prepare, n.notes = install.Changes, install.Notes
	certificates, err := o.planCertificates(ctx, n)
	if err != nil {
		return err
	}
	if n.want, err = n.render(ctx, etcd, n.settings); err != nil {
		return err
	}
	n.notes = append(n.notes, n.want.Notes...)
	if !n.State.Defined {
		n.notes = append(n.notes, change.Note{Text: n.Choice.Explain(etcd.Version)})
		if n.want.Unit != "etcd-"+n.name {
			n.notes = append(n.notes, change.Note{Text: n.label() + " is run as " + n.want.Unit})
		}
	}
	if err := errors.Join(n.CheckPorts(ctx, n.want.Service), o.checkHost(ctx, n, len(install.Changes) > 0)); err != nil {
		return err
	}
	files, err := certificates(n.want.Service)
	if err != nil {
		return err
	}
	n.prepare = append(n.prepare, files...)
	var identified []change.Change
	var looks errgroup.Group
	// Planned for every node, so that whatever is wrong with it shows before the first change.
	looks.Go(func() (err error) { n.define, err = n.Define(ctx, n.want.Service); return err })
	if n.votes() && n.HasData {
		looks.Go(func() (err error) {
			identified, err = n.identityFile(identity{Token: o.token, ID: n.status.Header.MemberId, Roster: o.roster()}).Plan(ctx, n.site)
			return err
		})
	}
	looks.Go(func() error { return o.planLeftovers(ctx, n) })
	n.stale = n.Stale(ctx, n.want, len(install.Changes) > 0)
	if err := looks.Wait(); err != nil {
		return err
	}
	if n.votes() && n.HasData {
		if n.stale == "" || (!n.AutoRestart && n.CanDefineLive(n.want.Service) && n.peerURL() == n.wanted.PeerURL(o.TLS.Enabled)) {
			n.prepare = append(n.prepare, n.define...)
		}
		n.prepare = slices.Concat(n.prepare, n.PlanGuard(n.want.Service), identified)
	}
	n.prepare = n.own(n.prepare)
	return nil
}

// render mounts the certificates' directory whole, so that a container sees the
// link in it move.
func (n *node) render(ctx context.Context, etcd providers.Etcd, settings flags.Settings) (member.Wanted, error) {
	w, err := n.Render(ctx, etcd, settings, n.coming)
	if len(n.coming) > 0 {
		w.Paths = slices.DeleteFunc(w.Paths, func(p providers.Path) bool { return n.coming[p.Path] != nil })
		w.Paths = append(w.Paths, providers.Path{Path: pkiDir(n.Facts.Layout, n.name), Directory: true})
		for _, side := range sides {
			if !side.broughtBy(n.Settings) {
				w.Keys = append(w.Keys, settings.Text(side.prefix+"key_file"))
			}
		}
	}
	return w, err
}

func (o *observation) checkTLSStays(n *node, exists bool) error {
	if !n.HasData || !n.Exists() || !exists || strings.HasPrefix(n.peerURL(), "https:") == o.TLS.Enabled {
		return nil
	}
	way := "off"
	if o.TLS.Enabled {
		way = "on"
	}
	return change.Refuse("TLS cannot be turned %s in a live cluster, since members with and without it cannot talk: keep tls { enabled = %t }", way, !o.TLS.Enabled)
}

func (o *observation) renews() bool {
	return slices.ContainsFunc(o.nodes, func(n *node) bool { return n.renewing && n.State.Running })
}

// pending names the restarts that auto_restart = false leaves to the operator.
func (o *observation) pending() error {
	var restarts []string
	for _, n := range o.where(isWanted) {
		if n.stale != "" && !n.AutoRestart {
			restarts = append(restarts, fmt.Sprintf("%s (%s)", n.name, n.stale))
		}
	}
	if len(restarts) == 0 {
		return nil
	}
	return change.PendingRestart("restarts are pending, and auto_restart is false: %s", strings.Join(restarts, ", "))
}
