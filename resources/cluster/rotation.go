package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
)

// A rotation is a change of both CAs. Its arrays are by side.
type rotation struct {
	generation int
	// The Cert of an old CA is the whole bundle that the members trusted.
	old, next [len(spec.Sides)]*pki.Authority
	phase     planner.Phase
	// expired is true when the old certificates open no connection, and cannot be renewed.
	expired bool
}

const rotationFormat = 1

// storedRotation is rotation.json, which a member has from the start of a rotation to its end. It says which CAs are
// meant. How far the rotation has come is read from the members.
type storedRotation struct {
	Format     int                         `json:"format"`
	Generation int                         `json:"generation"`
	Sides      [len(spec.Sides)]storedSide `json:"sides"`
}

// storedSide is in PEM.
type storedSide struct {
	OldCAs string `json:"old_cas"`
	NewCA  string `json:"new_ca"`
	// NewKey is empty for a CA that the files name.
	NewKey string `json:"new_key,omitempty"`
	// OldCert and OldKey are the member's own from before, with which a handshake shows whether the old CA is shut out.
	OldCert string `json:"old_cert,omitempty"`
	OldKey  string `json:"old_key,omitempty"`
}

func (s storedSide) witness() pki.Pair {
	return pki.Pair{Cert: []byte(s.OldCert), Key: []byte(s.OldKey)}
}

// loaded is what new handshakes show of a process. A port that does not answer leaves all false.
type loaded struct{ acceptsNew, rejectsNew, acceptsOld bool }

func (n *instance) rotationPath() string { return path.Join(n.dir(), "rotation.json") }

func (n *instance) readRotation(ctx context.Context) error {
	return readStored(ctx, n, n.rotationPath(), rotationFormat, &n.rotation, &n.rotation.Format)
}

// findRotation takes up a rotation that the hosts have begun, if any.
func (o *observation) findRotation(ctx context.Context) error {
	begun := o.where(func(n *instance) bool {
		return (isDeclared(n) || hasData(n)) && n.rotation.Format != 0 && n.rotation.Generation >= o.history.caGeneration()
	})
	if len(begun) == 0 {
		return nil
	}
	stored := slices.MaxFunc(begun, func(a, b *instance) int { return a.rotation.Generation - b.rotation.Generation })
	r := &rotation{generation: stored.rotation.Generation}
	for side, s := range stored.rotation.Sides {
		old, oldErr := pki.ParseAuthority(pki.Pair{Cert: []byte(s.OldCAs)})
		next, err := pki.ParseAuthority(pki.Pair{Cert: []byte(s.NewCA)})
		if err == nil && s.NewKey != "" {
			next, err = pki.ParseAuthority(pki.Pair{Cert: []byte(s.NewCA), Key: []byte(s.NewKey)})
		}
		if cmp.Or(oldErr, err) != nil {
			return damaged(stored.rotationPath())
		}
		if given := o.givenAuthority(spec.Sides[side]); given.ID() == next.ID() {
			next = given
		}
		r.old[side], r.next[side] = o.withKey(old, side), next
	}
	return o.follow(ctx, r)
}

// follow works out a rotation's phase from the files that the members load.
func (o *observation) follow(ctx context.Context, r *rotation) error {
	members := o.defined()
	if err := site.ForEach(members, func(n *instance) error { return n.readLeaves(ctx) }); err != nil {
		return err
	}
	r.phase = planner.TrustBoth
	for side := range spec.Sides {
		old, next := r.old[side], r.next[side]
		r.expired = r.expired || time.Now().After(old.Expiry())
		for _, n := range members {
			leaf, bundle := n.leaves[side].Cert, n.stored[side].Cert
			r.expired = r.expired || (old.Key == nil && !next.Signed(leaf) && pki.EndsBefore(leaf, time.Now()))
			if next.In(bundle) && !old.In(bundle) {
				r.phase = planner.DropOld
			} else if next.Signed(leaf) && n.rotation.Sides[side].OldCert != "" {
				// A member that has joined since may never have had an old certificate.
				r.phase = max(r.phase, planner.UseNew)
			}
		}
	}
	if r.generation == o.history.caGeneration() {
		r.phase = planner.DropOld
	} else if r.expired {
		r.phase = max(r.phase, planner.UseNew)
	}
	o.rotation = r
	return nil
}

func (n *instance) readLeaves(ctx context.Context) error {
	var group errgroup.Group
	for side, s := range spec.Sides {
		if settings := n.member.CurrentSettings; settings.Has(s.Prefix + "cert_file") {
			n.readInto(ctx, &group, settings.Text(s.Prefix+"cert_file"), &n.leaves[side].Cert)
			n.readInto(ctx, &group, settings.Text(s.Prefix+"key_file"), &n.leaves[side].Key)
		}
	}
	return group.Wait()
}

// askLoaded tries both CAs on both ports of a running member.
func (r *rotation) askLoaded(ctx context.Context, n *instance, a probe.Access) (l loaded) {
	ports := [...]etcd.Endpoint{a.Client, a.Peer}
	try := func(side int, p pki.Pair) etcd.Verdict {
		cert, err := tls.X509KeyPair(p.Cert, p.Key)
		if err != nil {
			return etcd.Silent
		}
		return ports[side].Try(ctx, cert)
	}
	l.acceptsNew = true
	for side, s := range spec.Sides {
		_, _, secure, _ := ports[side].Target()
		if secure == nil || !n.member.CurrentSettings.Has(s.Prefix+"trusted_ca_file") || (a.Isolated && side == spec.PeerSide) {
			continue
		}
		// Without the key there is no certificate, and nothing is known.
		trial, _ := r.next[side].Issue(pki.Like(n.leaves[side].Cert), time.Now())
		verdict := try(side, trial)
		// A peer port also checks the address that a connection comes from, after the certificate.
		l.acceptsNew = l.acceptsNew && (verdict == etcd.Accepted || (verdict == etcd.Dismissed && side == spec.PeerSide))
		l.rejectsNew = l.rejectsNew || verdict == etcd.Untrusted
		if r.phase == planner.DropOld {
			verdict = try(side, n.rotation.Sides[side].witness())
			l.acceptsOld = l.acceptsOld || verdict == etcd.Accepted
		}
	}
	return l
}

// bundle is what the members are to trust on one side, in a phase.
func (r *rotation) bundle(side int, phase planner.Phase) []byte {
	next := r.next[side].Trusted(nil, side == spec.ClientSide)
	if phase == planner.DropOld {
		return next
	}
	return pki.Bundle(r.old[side].Cert, next)
}

// signer is the CA for a member that has a certificate, which may be empty.
func (r *rotation) signer(n *instance, side int, cert []byte) *pki.Authority {
	if r.phase > planner.TrustBoth || r.next[side].Signed(cert) || (len(cert) == 0 && r.old[side].Key == nil && !n.member.HasData) {
		return r.next[side]
	}
	return r.old[side]
}

// credentials are those of the clients once every member trusts the new CA.
func (r *rotation) credentials(phase planner.Phase) pki.Credentials {
	old, next := r.old[spec.ClientSide], r.next[spec.ClientSide]
	if phase == planner.DropOld {
		return pki.Credentials{CA: next, Trusted: next.Cert}
	}
	return pki.Credentials{CA: next, Trusted: pki.Bundle(old.Cert, next.Cert)}
}

// planRotationFile comes before any file that depends on the rotation.
func (o *observation) planRotationFile(ctx context.Context, n *instance) ([]change.Change, error) {
	r := o.rotation
	switch {
	case r == nil && n.rotation.Format != 0:
		// An old image of the disk has it.
		return converge.Absent(ctx, n.site, n.rotationPath())
	case r == nil || r.generation == o.history.caGeneration():
		return nil, nil
	}
	stored := storedRotation{Format: rotationFormat, Generation: r.generation}
	for side, s := range spec.Sides {
		own := storedSide{OldCAs: string(r.old[side].Cert), NewCA: string(r.next[side].Cert)}
		if r.next[side] != o.givenAuthority(s) {
			own.NewKey = string(r.next[side].Key)
		}
		if leaf := n.leaves[side]; len(leaf.Cert) > 0 && !r.next[side].Signed(leaf.Cert) {
			own.OldCert, own.OldKey = string(leaf.Cert), string(leaf.Key)
		} else if n.rotation.Generation == r.generation {
			own.OldCert, own.OldKey = n.rotation.Sides[side].OldCert, n.rotation.Sides[side].OldKey
		}
		stored.Sides[side] = own
	}
	return converge.File{Path: n.rotationPath(), Content: converge.JSON(stored), Mode: 0o600}.Plan(ctx, n.site)
}

// addRotation tells the planner of the rotation. It follows planInstances.
func (o *observation) addRotation(ctx context.Context) {
	r, s := o.rotation, &o.state
	if r == nil {
		return
	}
	s.Rotation = planner.Rotation{
		Phase: r.phase, KeepOld: o.tls().KeepOldCA,
		OldKeyMissing: slices.ContainsFunc(r.old[:], func(ca *pki.Authority) bool { return ca.Key == nil }),
		Expired:       r.expired && len(o.where(func(n *instance) bool { return n.loaded.rejectsNew })) > 0,
	}
	for i, n := range o.instances {
		// A member that is stopped will load the files that this plan writes.
		s.Instances[i].TrustsNew = n.loaded.acceptsNew || (n.reachable() && !isRunning(n))
		s.Instances[i].TrustsOld = n.loaded.acceptsOld || n.desired.stale != ""
	}
	if r.phase < planner.DropOld && o.cluster.request.action == "" {
		s.Rotation.ClientsPending = slices.ContainsFunc(o.planClients(ctx, o.cluster.Clients, r.credentials(r.phase)), func(p clientPlan) bool {
			return p.err != nil || len(p.changes) > 0
		})
	}
}

// staleTrust says why a process needs a restart although its definition is the desired one, or returns "".
func (n *instance) staleTrust() string {
	switch {
	case n.loaded.rejectsNew:
		return "it does not trust the new CAs yet"
	case n.loaded.acceptsOld:
		return "it still trusts the old CAs"
	}
	return ""
}
