package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/preflight"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// observation is one observation of a service, and what follows from it for that
// service alone.
type observation struct {
	service *Service
	member  *member.Instance
	desired member.Desired
	access  probe.Access
	// peers asks the member's peers, at most once.
	peers func() probe.View
	// unready is why a running member does not serve.
	unready error

	err   error
	notes change.Notes
	// changes run beside the other members', and afterwards once all those are done.
	changes, afterwards []change.Change
	starts              bool
	// joins is true when the member starts with the live cluster's member list.
	joins bool
	// restart is why the member needs a restart, and define has the changes to its definition.
	restart string
	define  []change.Change
}

func (s *Service) observe(ctx context.Context) *observation {
	o := &observation{service: s}
	if o.member, o.err = member.Observe(ctx, s.Site.Machine, s.Spec); o.err != nil {
		return o
	}
	settings := o.member.CurrentSettings
	if !o.member.State.Running {
		settings = o.member.Spec.Settings
	}
	o.access = o.member.Access(ctx, settings)
	o.peers = sync.OnceValue(func() probe.View { return probe.Peers(ctx, o.access, settings, o.member.State.Running) })
	switch s.Action {
	case spec.ActionDelete:
		o.err = o.planRemoval(ctx, false, false)
	case spec.ActionStop:
		o.changes, o.err = o.member.PlanStop(), o.member.Refusal
		if o.member.Spec.MayInstall {
			_, o.err = o.planInstall(ctx)
		}
	case spec.ActionCreate:
		_, o.err = o.planInstall(ctx)
	default:
		o.err = o.planRunning(ctx)
	}
	return o
}

func (o *observation) planInstall(ctx context.Context) (providers.Etcd, error) {
	etcd, plan, err := o.member.Install(ctx, func() *semver.Version {
		if servers, _ := o.peers().Versions(); len(servers) > 0 {
			oldest := slices.MinFunc(servers, semver.Version.Compare)
			return &oldest
		}
		return nil
	})
	o.changes, o.notes = append(o.changes, plan.Changes...), append(o.notes, plan.Notes...)
	return etcd, err
}

func (o *observation) planRunning(ctx context.Context) error {
	ready := make(chan error, 1)
	if o.member.State.Running {
		go func() { ready <- probe.Health(ctx, o.access, o.member.CurrentSettings) }()
	}
	etcd, err := o.planInstall(ctx)
	if err != nil {
		return err
	}
	repairing := len(o.changes) > 0
	o.member.KeepPrevious()
	if o.desired, err = o.member.Render(ctx, etcd, o.member.Spec.Settings.Without("force_new_cluster"), nil); err != nil {
		return err
	}
	o.notes = append(o.notes, o.desired.Notes...)
	if err := o.checkPeerURLs(); err != nil {
		return err
	}
	if o.define, err = o.member.Define(ctx, o.desired.Service); err != nil {
		return err
	}
	if !o.member.State.Defined || o.member.State.Foreign {
		o.notes.Addf(change.Remark, "%s", o.member.Choice.Explain(etcd.Version))
	}
	if o.member.State.Running {
		o.unready = <-ready
	}
	if errors.Is(o.unready, host.ErrDialForbidden) {
		// The member may well serve, and nothing that is done to it could be checked.
		return o.unready
	}
	if !o.member.State.Running {
		if err := o.checkStart(ctx); err != nil {
			return err
		}
	}
	switch forced, err := o.planForce(ctx); {
	case err != nil:
		return err
	case forced && o.member.State.Running:
		return o.checkStart(ctx)
	case forced:
		return nil
	case !o.member.State.Running:
		return o.planStart(ctx)
	}
	if !o.member.HasData && o.member.State.Guarded {
		o.notes.Addf(change.Warning, "%s runs, but its data in %s is gone: take a snapshot now with `"+hint.Save+" "+hint.File+" FILE`, "+
			"since it will not start again", o.member.Current.Unit, o.member.Current.DataDir)
		o.define = nil
		return nil
	}
	if o.unready == nil {
		o.changes = append(o.changes, o.member.PlanGuard(o.desired.Service)...)
	}
	o.restart = o.member.Stale(ctx, o.desired, repairing)
	if o.service.Action == spec.ActionRestart && !o.service.restarted && o.restart == "" {
		o.restart = "the action asks for it"
	}
	// With auto_restart off, the operator's restart uses the definition that is written now.
	if o.restart != "" && (o.restartsItself() || len(o.define) > 0) {
		err = o.checkStart(ctx)
	} else {
		err = preflight.CheckWrites(ctx, o.member.Machine, preflight.Written(o.define))
	}
	if o.restart == "" || (!o.restartsItself() && o.member.CanDefineLive(o.desired.Service)) {
		o.changes = append(o.changes, o.define...)
	}
	return err
}

func (o *observation) restartsItself() bool {
	return o.member.Spec.AutoRestart || o.service.Action == spec.ActionRestart
}

// checkPeerURLs refuses a peer URL that only the flag would know of: the member
// would start, and its peers would go on connecting to the old one.
func (o *observation) checkPeerURLs() error {
	sorted := func(urls []string) []string { return slices.Sorted(slices.Values(urls)) }
	const setting = "initial_advertise_peer_urls"
	current, desired := sorted(o.member.CurrentSettings.URLs(setting)), sorted(o.member.Spec.Settings.URLs(setting))
	if !o.member.HasData || !o.member.Exists() || slices.Equal(current, desired) {
		return nil
	}
	id := "ID"
	for _, p := range o.peers().Peers {
		if o.peers().Listed && slices.Equal(sorted(p.PeerURLs), desired) {
			return nil
		} else if p.Self && p.ID != 0 {
			id = fmt.Sprintf("%x", p.ID)
		}
	}
	return change.Refuse("the peer URL would change from %s to %s, but the cluster's member list keeps the old one. "+
		"Run `etcdctl member update %s --peer-urls=%s`, then apply again; etcd_cluster does this by itself",
		strings.Join(current, ","), strings.Join(desired, ","), id, strings.Join(desired, ","))
}

func (o *observation) planRemoval(ctx context.Context, destroying, deleteData bool) error {
	removal, err := o.service.Site.PlanRemoval(ctx, o.member, destroying, deleteData)
	o.changes, o.afterwards = removal.Stop, removal.Afterwards
	if !deleteData && len(o.changes) > 0 && o.member.HasData {
		o.notes.Addf(change.Remark, "the data in %s is kept", o.member.Current.DataDir)
	}
	return err
}
