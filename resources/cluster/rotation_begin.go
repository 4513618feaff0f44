package cluster

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/internal/transport"
)

// chooseGeneration compares ca_generation with the hosts', and begins a rotation if it has been raised.
func (o *observation) chooseGeneration(ctx context.Context) error {
	desired, current := o.tls().CAGeneration, o.history.caGeneration()
	_, exists := o.holders()
	if r := o.rotation; r != nil {
		current = r.generation
	}
	switch {
	case !o.tls().Enabled:
		return nil
	case desired < current:
		return change.Refuse("ca_generation is %d, but the cluster has gone on to generation %d, and an old CA never comes back. "+
			"Use the newer files, or set ca_generation = %[2]d", desired, current)
	case o.rotation != nil:
		return o.checkRotation(desired)
	case desired == current:
		return nil
	case !exists && o.getsOtherCAs():
		o.history.CAGeneration = desired
		return nil
	case !exists && o.state.Stage >= transport.Mixed, o.cluster.request.action != "":
		// The next apply rotates.
		return nil
	case o.state.Stage < transport.Mixed || len(o.where(awaitsTakeover)) > 0:
		return change.Refuse("the CAs can be rotated only when every member has been taken over, and is on https: "+
			"set ca_generation = %d, apply, and then raise it", current)
	case o.unreachable(false) != nil:
		return change.Unreachable.Errorf(change.Held, "%w\nA rotation begins only when it can reach every member's host. "+
			"Bring that host back, or remove its member block", o.unreachable(false))
	}
	return o.beginRotation(ctx, desired)
}

// getsOtherCAs is for a cluster that is about to be created or restored.
func (o *observation) getsOtherCAs() bool {
	stored, _ := o.storedAuthority(spec.ClientSide)
	return stored == nil || (o.tls().ClientCA != nil && o.tls().ClientCA.ID() != stored.ID())
}

// checkNoneBrought refuses certificates of the operator's, which the old CAs have signed.
func (o *observation) checkNoneBrought() error {
	var brought []string
	for _, m := range o.cluster.Spec.Members {
		for _, name := range []string{"cert_file", "peer_cert_file", "client_cert_file", "peer_client_cert_file"} {
			if m.Spec.Settings.Has(name) {
				brought = append(brought, name)
			}
		}
		if m.Spec.Login.CertFile != "" {
			brought = append(brought, "etcdctl_client_cert_file")
		}
	}
	if len(brought) == 0 {
		return nil
	}
	slices.Sort(brought)
	return change.Refuse("the members have certificates of their own (%s), which a rotation cannot replace: "+
		"remove those lines from the files, with the lines for their keys and trusted CAs, "+
		"and the rotation issues new ones", strings.Join(slices.Compact(brought), ", "))
}

func (o *observation) checkRotation(desired int) error {
	r := o.rotation
	if desired > r.generation {
		return change.Refuse("the rotation to generation %d has not ended: set ca_generation = %[1]d, apply without keep_old_ca, and then raise it again",
			r.generation)
	} else if o.tls().KeepOldCA && r.phase == planner.DropOld {
		return change.Refuse("keep_old_ca comes too late, since members have begun to drop the old CAs: remove keep_old_ca, and apply")
	}
	for side, s := range spec.Sides {
		if given := o.givenAuthority(s); given != r.next[side] && (given != nil || r.next[side].Key == nil) {
			return change.Refuse("the rotation has begun with %q as the new %s CA, and must end with it: "+
				"set %sca_cert_file and %[3]sca_key_file as they were then", r.next[side].Name(), s.Name, s.Prefix)
		}
	}
	return o.checkNoneBrought()
}

// beginRotation changes nothing. The plan's first changes store it on the hosts.
func (o *observation) beginRotation(ctx context.Context, generation int) (err error) {
	if err := o.checkNoneBrought(); err != nil {
		return err
	}
	r := &rotation{generation: generation}
	for side, s := range spec.Sides {
		var tied bool
		r.old[side], tied = o.storedAuthority(side)
		if err := o.refuseChoice(side, (planner.CAFacts{Exists: true, Stored: r.old[side].ID(), Tied: tied}).Choose()); err != nil {
			return err
		}
		if r.next[side] = o.givenAuthority(s); r.next[side] == nil {
			if r.next[side], err = o.cluster.generateAuthority(side); err != nil {
				return err
			}
		}
	}
	if err := o.follow(ctx, r); err != nil {
		return err
	}
	for side, s := range spec.Sides {
		bundle := r.bundle(side, planner.DropOld)
		letsIn := func(n *instance) bool {
			return len(n.leaves[side].Cert) > 0 && pki.CheckTrust(n.leaves[side].Cert, bundle, pki.Use{Connects: true}, time.Now()) == nil
		}
		if r.old[spec.ClientSide].In(bundle) || r.old[spec.PeerSide].In(bundle) || slices.ContainsFunc(o.where(hasData), letsIn) {
			o.rotation = nil
			return change.Refuse("ca_generation was raised, but %sca_cert_file has the CA that is in use, or one above it, "+
				"so the old certificates would stay valid. "+
				"Name only a new CA there, or remove %[1]sca_cert_file and %[1]sca_key_file to get a generated one", s.Prefix)
		}
	}
	for _, n := range o.where(isRunning) {
		// No process can have loaded a CA that no host has.
		n.loaded = loaded{rejectsNew: true}
	}
	return nil
}

// checkNextCertificate refuses, before anything trusts the new CA, a certificate from it that the member could not use.
func (o *observation) checkNextCertificate(n *instance, side int) error {
	r := o.rotation
	if r == nil || r.phase != planner.TrustBoth {
		return nil
	}
	request := o.leafRequest(n, r.next[side], nil)
	if err := o.checkIssue(n, r.next[side], spec.Sides[side], request); err != nil || side != spec.PeerSide {
		return err
	}
	trial, err := r.next[side].Issue(request, time.Now())
	for _, other := range o.cluster.Spec.Members {
		if err == nil && other != n.declared {
			err = n.refuseIf(true, checkAllowed(trial.Cert, other.Spec.Name, other.Spec.Settings))
		}
	}
	return err
}
