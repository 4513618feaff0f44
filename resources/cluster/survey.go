package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/resources"
)

// observation is one look at the cluster and its hosts.
type observation struct {
	*Cluster
	// nodes are in the order of state.Nodes.
	nodes []*node
	// blind are the failures of hosts that have no wanted member.
	blind       []error
	token       string
	authorities [len(sides)]*pki.Authority
	notes       []change.Note
	// restoring is the snapshot that is about to replace all data, if any.
	restoring *SnapshotFile

	// listed is the member list behind state.Entries.
	listed []etcd.Member
	state  State
	ended  time.Time
}

// node is a Node with the means to act on it.
type node struct {
	// Member is nil when the host was not seen, and err says why.
	*member.Member
	err  error
	name string
	site *resources.Site
	// wanted is nil for a node that the files no longer declare.
	wanted   *Member
	identity identity
	// stored are the CAs on the node's host.
	stored [len(sides)]pki.Pair
	access member.Access
	// dataID is the member that wrote the node's log, where no process says so.
	dataID uint64
	// failure is why the process gave up, if it did.
	failure member.Failure

	probe
	intent
}

func (n *node) seen() bool    { return n.Member != nil }
func (n *node) label() string { return n.name + " on " + n.site.Name() }
func (n *node) dir() string   { return n.Facts.Layout.Member(n.name) }

// all runs f for each node at once, and joins the errors under the nodes' names.
func all(nodes []*node, f func(*node) error) error {
	errs := make([]error, len(nodes))
	var group sync.WaitGroup
	for i, n := range nodes {
		group.Go(func() {
			if err := f(n); err != nil {
				errs[i] = fmt.Errorf("member %s: %w", n.label(), err)
			}
		})
	}
	group.Wait()
	// The gravest comes first, since that is the one that the engine goes by.
	slices.SortStableFunc(errs, func(a, b error) int { return gravity(b) - gravity(a) })
	return errors.Join(errs...)
}

func gravity(err error) int {
	return slices.Index([]change.Class{change.Held, change.Refused}, change.ClassOf(err))
}

func (o *observation) where(condition func(*node) bool) []*node {
	return slices.DeleteFunc(slices.Clone(o.nodes), func(n *node) bool { return !n.seen() || !condition(n) })
}

func isWanted(n *node) bool  { return n.wanted != nil }
func isRunning(n *node) bool { return n.State.Running }
func hasData(n *node) bool   { return n.HasData }
func isSeen(*node) bool      { return true }

// survey looks at the hosts, and asks etcd nothing.
func (c *Cluster) survey(ctx context.Context) (*observation, error) {
	o, err := c.findNodes(ctx)
	if err != nil {
		return nil, err
	}
	if marked := o.where(func(n *node) bool { return n.identity.Restoring != 0 }); len(marked) > 0 {
		return nil, change.Refuse("a restore was cut short, as member %s shows: run `etcdform snapshot restore` again, with the same --file", marked[0].label())
	}
	if err := o.settleToken(); err != nil {
		return nil, err
	}
	if err := o.settleAuthorities(); err != nil {
		return nil, err
	}
	if err := all(o.where(isRunning), func(n *node) (err error) {
		n.access, err = o.accessTo(ctx, n, n.Actual)
		return err
	}); err != nil {
		return nil, err
	}
	c.remember(o)
	return o, nil
}

func (c *Cluster) remember(o *observation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = o
}

// findNodes observes the declared members, and any other that a host says is
// this cluster's.
func (c *Cluster) findNodes(ctx context.Context) (*observation, error) {
	o := &observation{Cluster: c}
	var group sync.WaitGroup
	for _, m := range c.Members {
		n := &node{name: m.Spec.Name, site: m.Site, wanted: m}
		o.nodes = append(o.nodes, n)
		group.Go(func() { n.look(ctx, &m.Spec) })
	}
	others, blind := make([][]*node, len(c.Sites)), make([]error, len(c.Sites))
	for i, site := range c.Sites {
		group.Go(func() { others[i], blind[i] = c.search(ctx, site) })
	}
	group.Wait()
	o.nodes = append(o.nodes, slices.Concat(others...)...)
	o.blind = slices.DeleteFunc(blind, func(err error) bool { return err == nil })
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return o, all(o.nodes, func(n *node) error {
		if change.ClassOf(n.err) == change.Refused {
			return n.err
		}
		if n.seen() && n.Description != nil && n.Description.Cluster != "" && n.Description.Cluster != c.Name && (n.HasData || !n.Description.Removed) {
			return change.Refuse("the host has a member of that name which belongs to cluster %s: keep that cluster's name, or give this member another", n.Description.Cluster)
		}
		return nil
	})
}

func (c *Cluster) search(ctx context.Context, site *resources.Site) (found []*node, err error) {
	here := slices.DeleteFunc(slices.Clone(c.Members), func(m *Member) bool { return m.Site != site })
	c.mu.Lock()
	err = c.silent[site]
	c.mu.Unlock()
	if err != nil {
		return nil, err
	}
	described, err := site.Describe(ctx, c.stepped)
	if err != nil && len(here) > 0 && change.ClassOf(err) != change.Refused {
		// The members of this host report it.
		if _, unreachable := site.Facts(ctx); unreachable != nil {
			return nil, nil
		}
	} else if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.silent == nil {
			c.silent = map[*resources.Site]error{}
		}
		c.silent[site] = err
	}
	if err != nil {
		return nil, err
	}
	for _, d := range described {
		name := d.Service.Name
		if d.Cluster != c.Name || slices.ContainsFunc(here, func(m *Member) bool { return m.Spec.Name == name }) {
			continue
		}
		n := &node{name: name, site: site}
		first := c.Members[0].Spec
		n.look(ctx, &member.Spec{Name: name, Cluster: c.Name, Machine: site.Machine, Timeout: first.Timeout, Login: first.Login, MayInstall: true, Settings: member.SettingsOf(d.Service).Without("data_dir", "wal_dir")})
		if n.err != nil {
			return nil, n.err
		}
		found = append(found, n)
	}
	return found, nil
}

func (n *node) look(ctx context.Context, spec *member.Spec) {
	if n.Member, n.err = member.Observe(ctx, spec); n.err != nil {
		n.Member = nil
		return
	}
	identified := make(chan error, 1)
	go func() { identified <- n.readIdentity(ctx) }()
	if n.err = cmp.Or(n.readAuthorities(ctx), <-identified); n.err != nil {
		n.Member = nil
	}
}

// settleToken decides which cluster of this name is meant. Another one's members
// are never touched.
func (o *observation) settleToken() error {
	var holder *node
	for _, n := range o.where(hasData) {
		switch token := n.identity.Token; {
		case token == "" || token == o.token:
		case holder == nil:
			holder, o.token = n, token
		case n.wanted != nil && (n.identity.Founders == "" || n.State.Guarded):
			return change.Refuse("members %s and %s hold the data of two different clusters: remove the block of the member that does not belong", holder.label(), n.label())
		case n.wanted == nil:
			o.warnf("member %s belongs to an earlier or other cluster named %s, and is left alone", n.label(), o.Name)
			o.nodes = slices.DeleteFunc(o.nodes, func(other *node) bool { return other == n })
		}
	}
	return nil
}

// unseen joins the failures of the wanted members' hosts, or of all hosts.
func (o *observation) unseen(everyHost bool) error {
	err := all(o.nodes, func(n *node) error { return n.err })
	if everyHost {
		return errors.Join(append(slices.Clone(o.blind), err)...)
	}
	return err
}
