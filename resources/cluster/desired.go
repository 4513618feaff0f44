package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/go-semver/semver"
	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// desiredState is what the files ask of a member.
type desiredState struct {
	settings flags.Settings
	rendered member.Desired
	// coming are the certificate files, written or about to be.
	coming map[string][]byte
	peer   peerFiles
	// prepare are the changes that disturb no member: binaries, certificates, and
	// the files of a member that needs no restart.
	prepare []change.Change
	// installs is how many of those, from the first on, install etcd.
	installs int
	// stale is why the process needs a restart, and define what that writes.
	stale  string
	define []change.Change
	// renewing is true when prepare issues certificates.
	renewing bool
	notes    change.Notes
	// differences are what a takeover changes.
	differences change.Notes
	// unmoved is the refusal to use directories that the instance's data is not in yet.
	unmoved error
	// blocked is what on its host would keep a member that is down from starting.
	blocked error
}

func (d *desiredState) service() providers.Service { return d.rendered.Service }
func (d *desiredState) version() semver.Version    { return d.rendered.Version }

// planInstances works out the desired state of each declared member, and refuses what cannot be done.
func (o *observation) planInstances(ctx context.Context) error {
	declared := o.where(isDeclared)
	for _, n := range declared {
		// The first stands for all.
		if err := o.checkTransport(n, o.state.Exists()); err != nil {
			return err
		}
	}
	if err := site.ForEach(declared, func(n *instance) error {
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
		first, version := declared[0].desired.version(), n.desired.version()
		if version.Minor > first.Minor+1 || first.Minor > version.Minor+1 {
			return change.Refuse("members %s and %s would run etcd %s and %s, more than one minor apart", declared[0].name, n.name, first, version)
		}
		state, current := &o.state.Instances[i], o.oldest()
		if n.member.HasData {
			current = n.member.Version()
		}
		state.Unmoved, state.Relocates = n.desired.unmoved != nil, n.relocates()
		state.Stale = n.desired.stale != "" && n.member.Spec.AutoRestart
		state.Upgrades = current != nil && *current != version && (n.member.HasData || !slices.Contains(versions.Members, version))
		state.NextMinor = state.Upgrades && current.Minor < version.Minor
	}
	if !o.state.Exists() {
		return nil
	}
	err := site.ForEach(declared, func(n *instance) error {
		if current := n.member.Version(); n.member.HasData && current != nil && *current == n.desired.version() {
			return nil
		}
		if err := versions.Check(n.desired.version()); err != nil {
			return err
		}
		notes, err := o.cluster.dataCheck(n).Run(ctx, n.member, n.access, n.desired.version())
		n.desired.notes = append(n.desired.notes, notes...)
		return err
	})
	if err != nil {
		return err
	}
	return o.addDowngrade()
}

// relocates reports whether etcdform is to move the instance's data.
func (n *instance) relocates() bool {
	return n.desired.unmoved == nil && n.desired.rendered.DataDir != "" && n.member.MovesData(n.desired.service())
}

func (o *observation) planInstance(ctx context.Context, n *instance) error {
	n.desired.settings = n.declared.Settings(o.state.Stage, n.member.Facts.Layout)
	etcd, install, err := n.member.Install(ctx, o.oldest)
	if err != nil {
		return err
	}
	if err := spec.CheckVersion(etcd.Version); err != nil {
		return err
	}
	n.desired.settings = o.withCorruptionChecks(n, etcd.Version)
	n.desired.prepare, n.desired.installs, n.desired.notes = install.Changes, len(install.Changes), install.Notes
	n.warnOfClosedPorts()
	certificates, err := o.planCertificates(ctx, n)
	if err != nil {
		return err
	}
	format := o.planFormat(n)
	revoked, err := o.planRevocationList(ctx, n)
	if err != nil {
		return err
	}
	if n.desired.rendered, err = n.render(ctx, etcd, n.desired.settings); err != nil {
		return err
	}
	n.desired.notes = append(n.desired.notes, n.desired.rendered.Notes...)
	if !n.member.State.Defined {
		n.desired.notes.Addf(change.Remark, "%s", n.member.Choice.Explain(etcd.Version))
		if n.desired.rendered.Unit != "etcd-"+n.name {
			n.desired.notes.Addf(change.Remark, "%s is run as %s", n.Label(), n.desired.rendered.Unit)
		}
	}
	if err := errors.Join(o.checkQuota(n), o.checkClock(ctx, n)); err != nil {
		return err
	}
	files, err := certificates(n.desired.service())
	if err != nil {
		return err
	}
	expired, err := o.planExpired(ctx, n)
	if err != nil {
		return err
	}
	rotation, err := o.planRotationFile(ctx, n)
	if err != nil {
		return err
	}
	history, err := n.planHistory(ctx, o.history)
	if err != nil {
		return err
	}
	n.desired.prepare = slices.Concat(n.desired.prepare, n.member.PlanAbandonedCopy(), format, rotation, expired, files, history, revoked)
	n.desired.renewing = n.desired.renewing || len(expired) > 0
	var identified, former []change.Change
	var observed errgroup.Group
	// Planned for every instance, so that whatever is wrong with it shows before the first change.
	observed.Go(func() (err error) {
		n.desired.define, err = n.member.Define(ctx, n.desired.service())
		return err
	})
	if n.votes() && n.member.HasData {
		observed.Go(func() (err error) {
			identified, err = n.identityFile(identity{Token: o.token, ID: n.memberID(), Roster: o.roster()}).Plan(ctx, n.site)
			return err
		})
	}
	observed.Go(func() error { return o.planLeftovers(ctx, n) })
	observed.Go(func() (err error) { former, err = n.member.PlanFormer(ctx, n.serves()); return err })
	n.desired.stale = cmp.Or(n.member.Stale(ctx, n.desired.rendered, len(install.Changes) > 0), n.staleTrust())
	if err := observed.Wait(); err != nil {
		return err
	}
	n.desired.prepare = append(n.desired.prepare, former...)
	if n.member.Former != nil && n.member.Former.Found != nil {
		n.desired.differences = append(n.member.Differences(n.desired.service(), n.desired.define), o.describeFormerCertificates(n)...)
	}
	if n.votes() && n.member.HasData {
		if n.desired.stale == "" || (!n.member.Spec.AutoRestart && n.member.CanDefineLive(n.desired.service()) && n.peerURL() == n.declaredURL) {
			// The certificates and the definition both look after a key's owner and mode.
			n.desired.prepare = append(n.desired.prepare, slices.DeleteFunc(slices.Clone(n.desired.define), func(c change.Change) bool {
				return c.Kind == change.SetAccess && slices.ContainsFunc(files, func(f change.Change) bool { return f.Summary == c.Summary })
			})...)
		}
		n.desired.prepare = slices.Concat(n.desired.prepare, n.member.PlanGuard(n.desired.service()), identified)
	}
	n.desired.prepare = change.Label(n.Label(), n.desired.prepare)
	if o.restoring != nil {
		// A restore starts every member, and asks no planner.
		return o.checkStart(ctx, n)
	}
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

// logSpace is etcd's two preallocated log segments, with a margin.
const logSpace = 160 << 20

func (o *observation) checkQuota(n *instance) error {
	// The alarm would come only with the next write, after the roll has ended.
	text := n.desired.settings.Text("quota_backend_bytes")
	if quota, _ := strconv.ParseInt(text, 10, 64); quota > 0 && n.member.CurrentSettings.Text("quota_backend_bytes") != text {
		for _, other := range o.voters() {
			if size := other.probed.Status.DbSize; quota <= size {
				return change.Refuse("quota_backend_bytes is %d, but the database has %d bytes already, "+
					"so the cluster would take no more writes", quota, size)
			}
		}
	}
	return nil
}

// checkClock refuses to issue certificates that the host would not accept.
func (o *observation) checkClock(ctx context.Context, n *instance) error {
	if !n.desired.renewing || n.member.Facts.Local {
		return nil
	}
	skew, err := host.ClockSkew(ctx, n.site)
	if err != nil {
		return err
	}
	if skew < -pki.Backdate || skew > o.tls().Validity {
		return change.Refuse("the host's clock differs from this machine's by %s, so it would not accept a certificate issued now: "+
			"set the one that is wrong", skew.Round(time.Second))
	}
	return nil
}
