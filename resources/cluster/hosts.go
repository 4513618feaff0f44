package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/foreign"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/spec"
)

// observation is one round of facts about the cluster and its hosts.
type observation struct {
	cluster *Cluster
	// instances are in the order of state.Instances.
	instances []*instance
	// hostErrors are the failures of hosts that have no declared member.
	hostErrors []error
	// conflict is why the hosts do not show one cluster that can be worked on, and unprobed why its members cannot be
	// asked as one. Both are facts: status shows them, and whatever would act refuses.
	conflict, unprobed error
	token              string
	// strangers have another token, and are not among the instances.
	strangers []stranger
	// authorities are the CAs that the members are to have. They are chosen only for a plan.
	authorities [len(spec.Sides)]*pki.Authority
	choosing    sync.Once
	unchosen    error
	// history is that of all hosts together. rotation is nil unless one is under way, or about to begin.
	history    history
	rotation   *rotation
	revocation revocation
	// target is that of a downgrade which is enabled, or nil.
	target *semver.Version
	// formerKeys are the keys of those CAs where another tool keeps them, until the members have copies.
	formerKeys [len(spec.Sides)]foreign.Key
	notes      change.Notes
	// restoring is the snapshot that is about to replace all data, if any.
	restoring *snapshot.File

	// listed is the member list behind state.Entries.
	listed []etcd.ListedMember
	state  planner.State
	// forecast is the state after the planned steps, and nil until there is a plan.
	forecast *planner.State
	// cuts has the causes behind state.Cuts.
	cuts  error
	ended time.Time
}

// instance is a planner.Instance with the means to act on it.
type instance struct {
	// member is nil when the host is unreachable, and err says why.
	member *member.Instance
	err    error
	name   string
	site   *site.Site
	layout host.Layout
	// declared is nil for an instance that the files no longer declare.
	declared *spec.ClusterMember
	// declaredURL is the peer URL that the files give.
	declaredURL string
	identity    identity
	// format is the one that the identity is written in.
	format   int
	history  history
	rotation storedRotation
	// leaves and loaded are observed only in a rotation.
	leaves [len(spec.Sides)]pki.Pair
	loaded loaded
	// stored are the CAs on the instance's host.
	stored [len(spec.Sides)]pki.Pair
	former [len(spec.Sides)]formerCertificate
	access probe.Access
	// issuer is the CA whose certificates let etcdform in, or nil if it has the key of none.
	issuer *pki.Authority
	// dataID is the member that wrote the instance's log, where no process says so.
	dataID uint64
	// failure is why the process gave up, if it did.
	failure member.Failure

	// client and probed are set for a running member, once it has been asked.
	client  *etcd.Client
	probed  probe.Report
	desired desiredState
}

func (n *instance) reachable() bool { return n.member != nil }
func (n *instance) Label() string   { return n.name + " on " + n.site.Name() }
func (n *instance) dir() string     { return n.layout.Member(n.name) }

// drained is false for a member that has left the files, which is removed like any other.
func (n *instance) drained() bool { return n.declared != nil && n.identity.Drained }

func (o *observation) tls() *spec.TLS { return &o.cluster.Spec.TLS }

func (o *observation) where(condition func(*instance) bool) []*instance {
	return slices.DeleteFunc(slices.Clone(o.instances), func(n *instance) bool { return !n.reachable() || !condition(n) })
}

func isDeclared(n *instance) bool { return n.declared != nil }
func isRunning(n *instance) bool  { return n.member.State.Running }
func hasData(n *instance) bool    { return n.member.HasData }
func isReachable(*instance) bool  { return true }

// observeHosts gathers what the hosts show, and asks etcd nothing. It fails only if ctx ends.
func (c *Cluster) observeHosts(ctx context.Context) (*observation, error) {
	o, err := c.findInstances(ctx)
	if err != nil {
		return nil, err
	}
	if marked := o.where(isRestoring); len(marked) > 0 {
		// Some members then hold the old data, and some the snapshot's.
		o.conflict = cmp.Or(o.conflict, change.Refuse("member %s is in the middle of a restore. "+
			"If that was interrupted, run `"+hint.Restore+"` again, with the same snapshot or member", marked[0].Label()))
	}
	o.conflict = cmp.Or(o.conflict, o.chooseToken(ctx))
	o.findFormerKeys(ctx)
	o.conflict = cmp.Or(o.conflict, o.findRotation(ctx))
	parallel.Each(o.where(isRunning), func(_ int, n *instance) { n.access = o.accessTo(ctx, n) })
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = o
	return o, nil
}

// findInstances observes the declared members, and any other that a host says is this cluster's.
func (c *Cluster) findInstances(ctx context.Context) (*observation, error) {
	o := &observation{cluster: c}
	var group sync.WaitGroup
	for _, m := range c.Spec.Members {
		n := &instance{name: m.Spec.Name, site: c.Hosts[m.Spec.Host], declared: m}
		o.instances = append(o.instances, n)
		group.Go(func() { n.observe(ctx, &m.Spec) })
	}
	others, errs := make([][]*instance, len(c.Sites)), make([]error, len(c.Sites))
	parallel.Each(c.Sites, func(i int, on *site.Site) { others[i], errs[i] = c.search(ctx, on) })
	group.Wait()
	o.instances = append(o.instances, slices.Concat(others...)...)
	o.hostErrors = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	o.conflict = site.ForEach(o.instances, func(n *instance) error {
		if change.ClassOf(n.err) == change.Refused {
			return n.err
		} else if !n.reachable() {
			return nil
		}
		if d := n.member.Description; d != nil && d.Cluster != "" && d.Cluster != c.Spec.Name && (n.member.HasData || !d.Removed) {
			return change.Refuse("the host has a member of that name which belongs to cluster %s: "+
				"keep that cluster's name, or give this member another", d.Cluster)
		}
		return nil
	})
	o.conflict = cmp.Or(o.conflict, o.refusedTakeovers())
	o.setStage(o.tls().Goal())
	o.mergeHistories()
	return o, context.Cause(ctx)
}

// HostError is why a host without a declared member did not answer earlier in this run, or nil.
func (c *Cluster) HostError(site *site.Site) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unreachable[site]
}

func (c *Cluster) search(ctx context.Context, on *site.Site) (found []*instance, err error) {
	here := slices.DeleteFunc(slices.Clone(c.Spec.Members), func(m *spec.ClusterMember) bool { return c.Hosts[m.Spec.Host] != on })
	if err := c.HostError(on); err != nil {
		return nil, err
	}
	described, err := on.Describe(ctx, c.stepped)
	if err != nil && len(here) > 0 && change.ClassOf(err) != change.Refused {
		// The members of this host report it.
		if _, unreachable := on.Facts(ctx); unreachable != nil {
			return nil, nil
		}
	} else if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.unreachable == nil {
			c.unreachable = map[*site.Site]error{}
		}
		c.unreachable[on] = err
	}
	if err != nil {
		return nil, err
	}
	for _, d := range described {
		name := d.Service.Name
		if d.Cluster != c.Spec.Name || slices.ContainsFunc(here, func(m *spec.ClusterMember) bool { return m.Spec.Name == name }) {
			continue
		}
		n := &instance{name: name, site: on}
		first := c.Spec.Members[0].Spec
		n.observe(ctx, &spec.Member{
			Name: name, Cluster: c.Spec.Name, Timeout: first.Timeout, Login: first.Login, MayInstall: true,
			Settings: d.Service.Settings().Without("data_dir", "wal_dir"),
		})
		if n.err != nil {
			return nil, n.err
		}
		found = append(found, n)
	}
	return found, nil
}

func (n *instance) observe(ctx context.Context, spec *spec.Member) {
	facts, err := member.Claim(ctx, n.site.Machine, spec)
	if n.err = err; err != nil {
		return
	}
	n.layout = facts.Layout
	observeMember := func(ctx context.Context) (err error) {
		n.member, err = member.Observe(ctx, n.site.Machine, spec)
		return err
	}
	reads := []func(context.Context) error{observeMember, n.readAuthorities, n.readIdentity, n.readHistory, n.readRotation}
	if n.err = parallel.Try(reads, func(read func(context.Context) error) error { return read(ctx) }); n.err == nil {
		n.err = n.readFormerAuthorities(ctx)
	}
	if n.err != nil {
		n.member = nil
	}
}

// chooseToken decides which cluster of this name is meant. Another one's members
// are never touched.
func (o *observation) chooseToken(ctx context.Context) error {
	var holder *instance
	for _, n := range o.where(hasData) {
		switch token := n.identity.Token; {
		case token == "" || token == o.token:
		case holder == nil:
			holder, o.token = n, token
		case n.declared != nil && (n.identity.InitialCluster == "" || n.member.State.Guarded):
			return change.Refuse("members %s and %s hold the data of two different clusters: "+
				"remove the block of the member that does not belong%s", holder.Label(), n.Label(), adviseOnReturned(orderByRestore(ctx, holder, n)))
		case n.declared == nil:
			text := fmt.Sprintf("member %s belongs to an earlier or other cluster named %s, and is left alone", n.Label(), o.cluster.Spec.Name)
			if older, _ := orderByRestore(ctx, holder, n); older == n {
				text += adviseOnReturned(n, holder)
			}
			o.notes.Addf(change.Warning, "%s", text)
			o.strangers = append(o.strangers, stranger{n.Label(), text})
			o.instances = slices.DeleteFunc(o.instances, func(other *instance) bool { return other == n })
			o.mergeHistories()
		}
	}
	return nil
}

// unreachable joins the failures of the declared members' hosts, or of all hosts.
func (o *observation) unreachable(everyHost bool) error {
	err := site.ForEach(o.instances, func(n *instance) error { return n.err })
	if everyHost {
		err = errors.Join(append(slices.Clone(o.hostErrors), err)...)
	}
	if err == nil {
		return nil
	}
	return change.Unreachable.Errorf(change.ClassOf(err), "%w", err)
}
