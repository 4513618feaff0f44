package cluster

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/foreign"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

func (o *observation) reissueClients(ctx context.Context) error {
	plans := o.planClients(ctx, o.cluster.Clients, o.rotation.credentials(o.rotation.phase))
	var errs []error
	// One at a time, since clients that restart for their new files may back each other up.
	for _, p := range plans {
		if err := p.run(ctx); err != nil {
			errs = append(errs, err)
		}
	}
	if len(errs) == 0 || ctx.Err() != nil {
		return errors.Join(errs...)
	}
	return change.Errorf(change.Held, "%w\nThe rotation waits for that client, and both CAs stay valid. Repair it, or remove its block, and apply again",
		errors.Join(errs...))
}

// enter writes every member's certificate files as they are in a later phase.
func (o *observation) enter(ctx context.Context, phase planner.Phase) error {
	o.rotation.phase = phase
	return site.ForEach(o.where(isDeclared), func(n *instance) error {
		plan, err := o.planCertificates(ctx, n)
		if err != nil {
			return err
		}
		changes, err := plan(n.desired.service())
		if err != nil {
			return err
		}
		change.Report(ctx, change.Progress{Text: "writing the certificate files of " + n.name})
		return change.Run(ctx, changes)
	})
}

// reissueMembers ends with a new connection between each two members, as etcd would make it.
func (o *observation) reissueMembers(ctx context.Context) error {
	if err := o.enter(ctx, planner.UseNew); err != nil {
		return err
	}
	voters := o.voters()
	return site.ForEach(voters, func(n *instance) error {
		a := n.member.Access(ctx, n.member.CurrentSettings)
		for _, other := range voters {
			if other == n {
				continue
			}
			if err := a.ReachPeer(ctx, other.peerURL()); err != nil && probe.CauseOf(err) != probe.Unknown {
				return fmt.Errorf("its new certificate does not open the peer port of %s: %w", other.name, err)
			}
		}
		return nil
	})
}

// finishRotation removes rotation.json last, so that a run which is killed here comes back to it.
func (o *observation) finishRotation(ctx context.Context) error {
	r, members := o.rotation, o.where(isDeclared)
	if err := site.ForEach(members, func(n *instance) error {
		for side, s := range spec.Sides {
			_, file := n.caPaths(s)
			var err error
			if r.next[side] == o.givenAuthority(s) {
				err = converge.Remove(ctx, n.site, file)
			} else {
				err = converge.Apply(ctx, n.site, converge.File{Path: file, Content: r.next[side].Key, Mode: 0o600})
			}
			if err != nil {
				return err
			}
		}
		// A run that was killed may have left the certificates from before.
		return n.removeOtherGenerations(ctx, spec.PKIDir(n.member.Facts.Layout, n.name))
	}); err != nil {
		return err
	}
	change.Report(ctx, change.Progress{Text: "noting the new generation"})
	if err := o.storeHistory(ctx, o.history.with(history{CAGeneration: r.generation})); err != nil {
		return err
	}
	return site.ForEach(members, func(n *instance) error {
		change.Report(ctx, change.Progress{Text: "removing the old certificates of " + n.name})
		return converge.Remove(ctx, n.site, n.rotationPath())
	})
}

// restartAll keeps the pause short: the old processes serve until half of them have restarted, and the new ones from then on.
func (o *observation) restartAll(ctx context.Context, instances []*instance) error {
	planner.SortForRoll(instances, func(n *instance) (up, leads bool) {
		return true, n.probed.Status != nil && n.memberID() == o.state.Leader
	})
	services := map[*instance]providers.Service{}
	for _, n := range instances {
		s, err := o.startsAs(ctx, n)
		if err == nil {
			err = n.member.Replace(ctx, s)
		}
		if err != nil {
			return fmt.Errorf("member %s: %w", n.Label(), err)
		}
		services[n] = s
	}
	return site.ForEach(instances, func(n *instance) error {
		if err := n.member.Await(ctx, services[n], member.WaitOptions{GiveUpEarly: true}); change.ClassOf(err) != change.Waiting {
			return err
		}
		// Members that were stopped are started next.
		return nil
	})
}

// warnOfRotation takes the state that the plan ends in.
func (o *observation) warnOfRotation(ctx context.Context, end planner.State) (notes change.Notes) {
	r := o.rotation
	switch {
	case r == nil && o.tls().KeepOldCA:
		notes.Addf(change.Warning, "keep_old_ca has no effect now, and would stop the next rotation half-way")
		return notes
	case r == nil:
		return nil
	case o.tls().KeepOldCA:
		n := o.where(isDeclared)[0]
		bundle, _ := n.caPaths(spec.Sides[spec.ClientSide])
		notes.Addf(change.Warning, "keep_old_ca is set, so the old CAs stay valid. Give each client that etcdform does not manage both CAs (%s on %s) "+
			"and a certificate from the new one, such as an etcd_certificate's. Then remove keep_old_ca, and apply", bundle, n.site.Name())
	case r.phase < planner.DropOld && (end.Rotation.Phase != r.phase || o.state.NoDisruption):
		notes.Addf(change.Warning, "clients that etcdform does not manage will be shut out, if they have only the old CA. "+
			"To give them time, set keep_old_ca = true in tls")
	}
	if !o.cluster.stepped && o.cluster.Spec.Adopt != "" {
		for _, key := range o.findOtherToolsKeys(ctx) {
			notes.Addf(change.Remark, "%s on %s is another tool's copy of the old CA's key. It stays, since that CA may have other uses", key.File, key.Host)
		}
	}
	return notes
}

func (o *observation) findOtherToolsKeys(ctx context.Context) (keys []foreign.Key) {
	for _, n := range o.where(isDeclared) {
		if key := n.member.FindFormerKey(ctx, o.rotation.old[spec.ClientSide]); key.File != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// keepUnsigned is for a certificate whose CA, the old one, has no key. It has to last until the members trust the new CA.
func (n *instance) keepUnsigned(side int, leaf pki.Pair) error {
	use := pki.Use{Address: n.declared.Address, Connects: side == spec.PeerSide}
	if err := pki.CheckMember(leaf, nil, use, time.Now()); err != nil && !pki.Tolerable(err) {
		return change.Refuse("its %s certificate must last until the members trust the new CA, as the old CA's private key was not found, but %v. "+
			"Keep the member's address until the rotation has ended, or remove its block", spec.Sides[side].Name, err)
	}
	return nil
}

// removeOtherGenerations leaves the one directory of certificates that the link leads to.
func (n *instance) removeOtherGenerations(ctx context.Context, dir string) error {
	current, err := n.site.Stat(ctx, path.Join(dir, spec.CurrentLink))
	if err != nil {
		return err
	}
	names, err := n.site.ReadDir(ctx, dir)
	for _, name := range names {
		if err == nil && strings.HasPrefix(name, generationPrefix) && name != current.Link {
			err = n.site.RemoveAll(ctx, path.Join(dir, name))
		}
	}
	return err
}
