package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// desiredState is what the files want of a node.
type desiredState struct {
	settings flags.Settings
	service  member.Desired
	// coming are the certificate files, written or about to be.
	coming map[string][]byte
	peer   peerFiles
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

// planInstances works out each wanted node's intent, and refuses what cannot be done.
func (o *observation) planInstances(ctx context.Context) error {
	wanted := o.where(isDeclared)
	if err := site.ForEach(wanted, func(n *instance) error {
		err := o.planInstance(ctx, n)
		if _, ok := errors.AsType[*member.DataMove](err); ok && o.state.Exists() {
			n.desired.unmoved, err = err, nil
		}
		return err
	}); err != nil {
		return err
	}
	versions := o.versions()
	for i, n := range o.instances {
		if !n.reachable() || n.declared == nil {
			continue
		}
		if n.desired.service.Version.Minor > wanted[0].desired.service.Version.Minor+1 || wanted[0].desired.service.Version.Minor > n.desired.service.Version.Minor+1 {
			return change.Refuse("members %s and %s would run etcd %s and %s, more than one minor apart", wanted[0].name, n.name, wanted[0].desired.service.Version, n.desired.service.Version)
		}
		state, has := &o.state.Instances[i], o.oldest()
		if n.member.HasData {
			has = n.member.Version()
		}
		state.Unmoved = n.desired.unmoved != nil
		state.Stale = n.desired.stale != "" && n.member.Spec.AutoRestart
		state.Upgrades = has != nil && *has != n.desired.service.Version && (n.member.HasData || !slices.Contains(versions.Members, n.desired.service.Version))
		state.NextMinor = state.Upgrades && has.Minor < n.desired.service.Version.Minor
	}
	if !o.state.Exists() {
		return nil
	}
	return site.ForEach(wanted, func(n *instance) error {
		if has := n.member.Version(); n.member.HasData && has != nil && *has == n.desired.service.Version {
			return nil
		}
		if err := versions.Check(n.desired.service.Version); err != nil {
			return err
		}
		notes, err := o.cluster.dataCheck(n).Run(ctx, n.member, n.access, n.desired.service.Version)
		n.desired.notes = append(n.desired.notes, notes...)
		return err
	})
}

func (o *observation) planInstance(ctx context.Context, n *instance) error {
	if err := o.checkTLSStays(n, o.state.Exists()); err != nil {
		return err
	}
	n.desired.settings = n.declared.Settings(o.cluster.Spec.TLS.Enabled, n.member.Facts.Layout)
	etcd, install, err := n.member.Install(ctx, o.oldest)
	if err != nil {
		return err
	}
	if err := spec.CheckVersion(etcd.Version); err != nil {
		return err
	}
	n.desired.prepare, n.desired.notes = install.Changes, install.Notes
	certificates, err := o.planCertificates(ctx, n)
	if err != nil {
		return err
	}
	if n.desired.service, err = n.render(ctx, etcd, n.desired.settings); err != nil {
		return err
	}
	n.desired.notes = append(n.desired.notes, n.desired.service.Notes...)
	if !n.member.State.Defined {
		n.desired.notes = append(n.desired.notes, change.Note{Text: n.member.Choice.Explain(etcd.Version)})
		if n.desired.service.Unit != "etcd-"+n.name {
			n.desired.notes = append(n.desired.notes, change.Note{Text: n.Label() + " is run as " + n.desired.service.Unit})
		}
	}
	if err := errors.Join(n.member.CheckPorts(ctx, n.desired.service.Service), o.checkHost(ctx, n, len(install.Changes) > 0)); err != nil {
		return err
	}
	files, err := certificates(n.desired.service.Service)
	if err != nil {
		return err
	}
	n.desired.prepare = append(n.desired.prepare, files...)
	var identified []change.Change
	var observed errgroup.Group
	// Planned for every node, so that whatever is wrong with it shows before the first change.
	observed.Go(func() (err error) {
		n.desired.define, err = n.member.Define(ctx, n.desired.service.Service)
		return err
	})
	if n.votes() && n.member.HasData {
		observed.Go(func() (err error) {
			identified, err = n.identityFile(identity{Token: o.token, ID: n.probed.Status.Header.MemberId, Roster: o.roster()}).Plan(ctx, n.site)
			return err
		})
	}
	observed.Go(func() error { return o.planLeftovers(ctx, n) })
	n.desired.stale = n.member.Stale(ctx, n.desired.service, len(install.Changes) > 0)
	if err := observed.Wait(); err != nil {
		return err
	}
	if n.votes() && n.member.HasData {
		if n.desired.stale == "" || (!n.member.Spec.AutoRestart && n.member.CanDefineLive(n.desired.service.Service) && n.peerURL() == n.declared.PeerURL(o.cluster.Spec.TLS.Enabled)) {
			n.desired.prepare = append(n.desired.prepare, n.desired.define...)
		}
		n.desired.prepare = slices.Concat(n.desired.prepare, n.member.PlanGuard(n.desired.service.Service), identified)
	}
	n.desired.prepare = change.Label(n.Label(), n.desired.prepare)
	return nil
}

// render mounts the certificates' directory whole, so that a container sees the
// link in it move.
func (n *instance) render(ctx context.Context, etcd providers.Etcd, settings flags.Settings) (member.Desired, error) {
	w, err := n.member.Render(ctx, etcd, settings, n.desired.coming)
	if len(n.desired.coming) > 0 {
		w.Paths = slices.DeleteFunc(w.Paths, func(p providers.Path) bool { return n.desired.coming[p.Path] != nil })
		w.Paths = append(w.Paths, providers.Path{Path: spec.PKIDir(n.member.Facts.Layout, n.name), Directory: true})
		for _, side := range spec.Sides {
			if !side.BroughtBy(n.member.Spec.Settings) {
				w.Keys = append(w.Keys, settings.Text(side.Prefix+"key_file"))
			}
		}
	}
	return w, err
}

func (o *observation) checkTLSStays(n *instance, exists bool) error {
	if !n.member.HasData || !n.member.Exists() || !exists || strings.HasPrefix(n.peerURL(), "https:") == o.cluster.Spec.TLS.Enabled {
		return nil
	}
	way := "off"
	if o.cluster.Spec.TLS.Enabled {
		way = "on"
	}
	return change.Refuse("TLS cannot be turned %s in a live cluster, since members with and without it cannot talk: keep tls { enabled = %t }", way, !o.cluster.Spec.TLS.Enabled)
}

func (o *observation) renews() bool {
	return slices.ContainsFunc(o.instances, func(n *instance) bool { return n.desired.renewing && n.member.State.Running })
}

// pending names the restarts that auto_restart = false leaves to the operator.
func (o *observation) pending() error {
	var restarts []string
	for _, n := range o.where(isDeclared) {
		if n.desired.stale != "" && !n.member.Spec.AutoRestart {
			restarts = append(restarts, fmt.Sprintf("%s (%s)", n.name, n.desired.stale))
		}
	}
	if len(restarts) == 0 {
		return nil
	}
	return change.RestartPending.Errorf(change.Waiting, "restarts are pending, and auto_restart is false: %s", strings.Join(restarts, ", "))
}
