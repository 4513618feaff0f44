package run

import (
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/prune"
	"github.com/etcdform/etcdform/resources"
	"github.com/etcdform/etcdform/resources/cluster"
)

// A builder turns blocks into the engine's nodes.
type builder struct {
	run   *run
	nodes []*engine.Node
	// serverNodes are by the address of a server. A cluster that the run only connects to has none.
	serverNodes map[string]*engine.Node
	connections map[config.Connection]*connect.Connection
	auths       map[*config.AuthGroup]authNode
	// certificates are by the path of each of their files.
	certificates map[string][]certificateNode
	dataNeeds    map[clientOf][]string
}

// A clientOf is a block's Base, and the address of the cluster that the block connects to.
type clientOf struct{ base, cluster string }

// build makes every resource of the operation, and puts them in order.
func (r *run) build() (*engine.Graph, error) {
	nodes, err := r.buildNodes()
	if err != nil {
		return nil, err
	}
	graph, err := engine.NewGraph(nodes)
	if err != nil {
		return nil, &config.Error{Text: "Error: " + err.Error()}
	}
	return graph, nil
}

func (r *run) buildNodes() ([]*engine.Node, error) {
	if err := r.openHosts(); err != nil {
		return nil, err
	}
	r.buildServers()
	b := &builder{
		run: r, serverNodes: map[string]*engine.Node{}, connections: map[config.Connection]*connect.Connection{},
		auths: map[*config.AuthGroup]authNode{}, certificates: map[string][]certificateNode{}, dataNeeds: map[clientOf][]string{},
	}
	if r.op.command == nil {
		b.addBlocks()
	} else if err := r.op.command(b); err != nil {
		return nil, err
	}
	return b.nodes, nil
}

// addBlocks has a line for each type of block. Data comes last, since it is ordered after its server and its users.
func (b *builder) addBlocks() {
	deletions := b.addInstallations()
	services := b.addServers()
	// An installation is deleted once the members have left it.
	for _, node := range deletions {
		node.After = services
	}
	b.addCertificates()
	b.addBackups()
	b.addAuth()
	wasSensitive := recordedSensitive(b.run.recorded)
	b.addKeys(wasSensitive)
	b.addPrefixes(wasSensitive)
	if b.run.options.Prune {
		b.addOrphans(b.run.orphans)
	}
}

// add makes a node that runs after others. The engine drops a nil among those.
func (b *builder) add(resource change.Resource, after []*engine.Node, blocks ...engine.Block) *engine.Node {
	node := &engine.Node{Resource: resource, Blocks: blocks, After: after}
	b.nodes = append(b.nodes, node)
	return node
}

func (b *builder) block(c *config.Block) engine.Block {
	return engine.Block{
		Address: c.Address, Base: c.Base, Host: b.run.hosts[c.Host].Name(), Needs: c.Needs,
		Retries: c.Retries, RetryDelay: c.RetryDelay, IgnoreFailure: c.IgnoreFailure,
	}
}

// clientBlock is for a block that needs a quorum and not a converged cluster, so the cluster's failure does not skip it.
func (b *builder) clientBlock(c *config.Block, cluster string) engine.Block {
	block := b.block(c)
	if cluster == "" {
		return block
	}
	// The instances of a block share one list, which the engine relies on.
	id := clientOf{c.Base, cluster}
	if b.dataNeeds[id] == nil {
		base := b.run.files.Cluster(cluster).Base
		b.dataNeeds[id] = slices.DeleteFunc(slices.Clone(c.Needs), func(need string) bool { return need == base })
	}
	block.Needs, block.Host = b.dataNeeds[id], ""
	return block
}

func (b *builder) addInstallations() (deletions []*engine.Node) {
	for _, i := range b.run.files.Installations {
		if !b.run.covers(i.Block) {
			continue
		}
		former := prune.FormerInstallation(b.run.recorded, i)
		node := b.add(&resources.Installation{Spec: i.Spec, Site: b.run.hosts[i.Host], Delete: i.Delete, Former: former}, nil, b.block(i.Block))
		if i.Delete {
			deletions = append(deletions, node)
		}
	}
	return deletions
}

func (b *builder) addServers() (services []*engine.Node) {
	files := b.run.files
	for _, s := range b.run.servers {
		var blocks []engine.Block
		for _, declared := range s.declared.Services {
			block := b.block(declared.Block)
			block.Needs = slices.Concat(block.Needs, files.InstallationsFor(&declared.Spec, declared.Block))
			blocks = append(blocks, block)
		}
		if c := s.declared.Cluster; c != nil && b.run.covers(c.Block) {
			block := b.block(c.Block)
			block.Host = ""
			for _, m := range c.Spec.Members {
				block.Needs = slices.Concat(block.Needs, files.InstallationsFor(&m.Spec, c.Block))
			}
			blocks = append(blocks, block)
		}
		if len(blocks) == 0 {
			continue
		}
		node := b.add(s.resource, nil, blocks...)
		b.serverNodes[s.declared.Address()] = node
		if s.cluster == nil {
			services = append(services, node)
		}
	}
	return services
}

func (b *builder) addBackups() {
	for _, c := range b.run.files.Backups {
		client := cluster.Client{Address: c.Address}
		if b.run.covers(c.Block) {
			timers := b.run.timers(c)
			client.Follow = timers.Follow
			b.add(timers, []*engine.Node{b.serverNodes[c.Cluster]}, b.clientBlock(c.Block, c.Cluster))
		}
		b.addClient(c.Cluster, client)
	}
	for _, s := range b.run.files.Stores {
		if b.run.covers(s.Block) {
			store := b.run.store(s)
			store.Creates = b.run.cluster(s.Cluster).Creates
			b.add(store, []*engine.Node{b.serverNodes[s.Cluster]}, b.clientBlock(s.Block, s.Cluster))
		}
	}
}
