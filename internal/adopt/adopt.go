// Package adopt is the import command: it reads the clusters that other tools run on some hosts, and writes the files
// that describe them. It changes nothing on a host. The takeover is a step of resources/cluster.
package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/foreign"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
)

// A Host is one machine to read.
type Host struct {
	Site *site.Site
	// Spec is nil for this machine. Declared is true if the files have its block, whose address is then Spec.Name.
	Spec     *spec.Host
	Declared bool

	running foreign.Observation
	// own are the members that etcdform has on the host.
	own []*member.Description
	err error
	// label names the block that is written for the host.
	label string
}

// Options say what to write.
type Options struct {
	// Name is for the first cluster, and may be empty. Cluster, if not empty, chooses one of several.
	Name, Cluster string
	// Declared are the names of the clusters that the files have. HasFiles is false if there are no files.
	Declared []string
	HasFiles bool
}

// A Result is a file, and what it describes.
type Result struct {
	Text     []byte
	Clusters []Cluster
	// Variables are those that the file declares. Each needs a value.
	Variables []string
	Warnings  []string
}

// A Cluster is one etcd_cluster of the file.
type Cluster struct {
	Name, ID, Version string
	Members           []Member
	// IssuesCertificates is true if etcdform is to issue all of the members' certificates.
	TLS, IssuesCertificates bool
}

// A Member is one member block.
type Member struct{ Name, ID, Host, Owner string }

// Import reads the hosts.
func Import(ctx context.Context, hosts []*Host, o Options) (r Result, err error) {
	parallel.Each(hosts, func(_ int, h *Host) { h.err = h.read(ctx) })
	var unread []error
	for _, h := range hosts {
		if h.err != nil && !h.Declared {
			err = errors.Join(err, h.err)
		} else if h.err != nil {
			unread = append(unread, h.err)
		}
	}
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return r, err
	}
	reachable := slices.DeleteFunc(slices.Clone(hosts), func(h *Host) bool { return h.err != nil })
	clusters, strays := group(reachable)
	if len(clusters) == 0 {
		return r, errors.Join(append(unread, explainNothing(ctx, reachable, strays))...)
	}
	if clusters, err = choose(clusters, reachable, o); err != nil {
		return r, err
	}
	if err := errors.Join(parallel.Map(clusters, func(c *cluster) error { return c.read(ctx, reachable) })...); err != nil {
		if len(clusters) > 1 {
			err = fmt.Errorf("%w\n%s", err, listClusters(clusters))
		}
		return r, errors.Join(slices.Concat(unread, strays, []error{err})...)
	}
	for _, problem := range slices.Concat(unread, strays) {
		r.Warnings = append(r.Warnings, "left out: "+problem.Error())
	}
	r.write(clusters, hosts, o)
	return r, nil
}

func (h *Host) read(ctx context.Context) error {
	facts, err := h.Site.Facts(ctx)
	if err != nil {
		return err
	} else if !foreign.CanFind(facts) {
		return change.Refuse("%s: import reads other users' processes, which takes root on Linux, and no "+hint.Root+". "+
			"Name the cluster's hosts with "+hint.Host+", or run it with sudo", h.Site.Name())
	}
	if facts.Systemd && !facts.Local {
		h.Site.Systemd().Connect(ctx)
	}
	if h.running, err = foreign.Running(ctx, h.Site.Machine); err == nil && len(h.running.Own) > 0 {
		h.own, err = h.Site.Describe(ctx, false)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", h.Site.Name(), err)
	}
	return nil
}

// group sorts the members that run by their clusters. strays are those whose cluster cannot be told.
func group(hosts []*Host) (clusters []*cluster, strays []error) {
	for _, h := range hosts {
		if h.running.Embedded != nil && len(h.running.Etcds) == 0 {
			strays = append(strays, fmt.Errorf("%s: %w", h.Site.Name(), h.running.Embedded))
		}
		for _, e := range h.running.Etcds {
			if e.ClusterID == 0 {
				why := cmp.Or(e.Refusal, change.Refuse("process %d has no Raft log in %s, so its cluster is unknown", e.PID, e.DataDir()))
				strays = append(strays, fmt.Errorf("%s: %w", h.Site.Name(), why))
				continue
			}
			at := slices.IndexFunc(clusters, func(c *cluster) bool { return c.id == member.ClusterID(e) })
			if at < 0 {
				at = len(clusters)
				clusters = append(clusters, &cluster{id: member.ClusterID(e)})
			}
			clusters[at].add(h, e)
		}
	}
	return clusters, strays
}

func explainNothing(ctx context.Context, hosts []*Host, strays []error) error {
	if len(strays) > 0 {
		return errors.Join(strays...)
	}
	var names []string
	for _, h := range hosts {
		if at := slices.IndexFunc(h.own, func(d *member.Description) bool { return !d.Removed }); at >= 0 {
			return change.Refuse("there is nothing to import: etcdform already runs the etcd on %s, as %s",
				h.Site.Name(), cmp.Or(h.own[at].Cluster, h.own[at].Service.Name))
		}
		// This only improves the message.
		if stopped, _ := foreign.Stopped(ctx, h.Site.Machine, h.running); len(stopped) > 0 {
			return change.Refuse("%s on %s is stopped, and so are all other members. "+
				"import needs one that runs, for the member list: start the members as before",
				stopped[0].Owner, h.Site.Name())
		}
		names = append(names, h.Site.Name())
	}
	return change.Refuse("no etcd runs on %s: name the hosts of the cluster's members with "+hint.Host,
		cmp.Or(strings.Join(names, ", "), "a host that answers"))
}
