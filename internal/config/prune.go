package config

import (
	"context"
	"fmt"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/resources"
)

// A pruner works out what removes each orphan. It leaves the run as it is until
// addNodes.
type pruner struct {
	run    *Run
	config *Config

	verdict       change.Plan
	verdictBlocks []engine.Block

	members      []resources.OrphanMember
	memberBlocks []engine.Block
	memberHosts  []string

	backups, certificates, installations []*engine.Node

	data []orphanData
	// owners says where the files, and the orphans so far, have a key, role or user.
	owners       map[datum][]claim
	destinations map[connection]*destination
	approaches   map[connection]approach
}

func newPruner(r *Run) *pruner {
	return &pruner{run: r, config: r.config, destinations: map[connection]*destination{}, approaches: map[connection]approach{}}
}

// take reports whether the entry has left anything that the files do not declare.
func (p *pruner) take(e record.Resource) bool {
	switch {
	case e.Type == "etcd_auth":
		return p.takeAuth(e)
	case e.Prefix != nil:
		return p.takeData(e, &e.Prefix.Key, "etcd_key", e.Prefix.Keys)
	case e.Key != nil:
		return p.takeData(e, e.Key, e.Type, [][]byte{e.Key.Name})
	case e.Backup != nil:
		return p.takeBackup(e)
	case e.Certificate != nil:
		return p.takeCertificate(e)
	case e.Installation != nil:
		return p.takeInstallation(e)
	case len(e.Members) > 0:
		return p.takeMembers(e)
	}
	return p.refuse(e, "the record does not say enough to remove it: use the etcdform that applied it, or put the block back and apply once")
}

func (p *pruner) block(e record.Resource) engine.Block {
	b := engine.Block{Address: e.Address, Base: e.Address}
	if site := p.run.site(e.Host); site != nil && e.ClusterName == "" && (e.Key == nil || e.Key.Cluster == "") {
		b.Host = site.Name()
	}
	return b
}

func (p *pruner) refuse(e record.Resource, format string, args ...any) bool {
	p.verdict.Fail(e.Address, change.Refuse(format, args...))
	p.verdictBlocks = append(p.verdictBlocks, p.block(e))
	return true
}

// forget takes the entry out of the record, and says what stays.
func (p *pruner) forget(e record.Resource, kind change.NoteKind, format string, args ...any) bool {
	p.verdict.Add(e.Address, "", change.Change{Summary: "forget it", Do: func(context.Context) error { return nil }})
	p.verdict.Notef(e.Address, kind, format, args...)
	p.verdictBlocks = append(p.verdictBlocks, p.block(e))
	return true
}

func (p *pruner) forgetSecret(e record.Resource) bool {
	return p.forget(e, change.Warning, "what it made stays: the way to it is sensitive, so the record does not hold it")
}

// checkHost fails for a host block that the files no longer have.
func (p *pruner) checkHost(on string) error {
	if p.run.site(on) == nil {
		return fmt.Errorf("it is on %s, which the files no longer declare: put that host block back until --prune has removed this", on)
	}
	return nil
}

// addNodes removes members before the files' own start, which may want their
// ports. Data goes once its server is up, and before the logins that reach it.
func (p *pruner) addNodes() {
	r := p.run
	present := slices.Clone(r.nodes)
	if len(p.verdictBlocks) > 0 {
		r.addNode(resources.Verdict(p.verdict), p.verdictBlocks...)
	}
	r.nodes = append(r.nodes, p.backups...)
	var members []string
	if len(p.members) > 0 {
		node := r.addNode(resources.OrphanMembers{Members: p.members, Declared: r.seats()}, p.memberBlocks...)
		node.After = p.backups
		for i, m := range p.members {
			m.Site.Deleted, r.managed[p.memberHosts[i]] = append(m.Site.Deleted, m.Spec.Name), true
			members = append(members, m.Address)
		}
		for _, n := range present {
			n.After = append(slices.Clip(n.After), node)
		}
	}
	data := p.addData()
	for _, n := range p.certificates {
		n.After = slices.Concat(present, data)
	}
	for _, n := range p.installations {
		// They share an inventory and links, so they go one after another.
		n.After, n.Blocks[0].Needs = slices.Clone(present), members
		present = append(present, n)
	}
	r.nodes = slices.Concat(r.nodes, p.certificates, p.installations)
}
