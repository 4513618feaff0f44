package run

import (
	"errors"
	"slices"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/prune"
	"github.com/etcdform/etcdform/resources"
	"github.com/etcdform/etcdform/resources/cluster"
)

type certificateNode struct {
	node        *engine.Node
	on          string
	certificate *resources.Certificate
}

func (b *builder) addCertificates() {
	files, checkout := b.run.files, b.run.files.Dir()
	staying := slices.DeleteFunc(slices.Clone(files.Certificates), func(c *config.Certificate) bool { return b.run.covers(c.Block) })
	for _, c := range files.Certificates {
		if !b.run.covers(c.Block) {
			b.addClient(c.Cluster, cluster.Client{Address: c.Address})
			continue
		}
		on, block := b.run.hosts[c.Host], b.clientBlock(c.Block, c.Cluster)
		block.Host = on.Name()
		certificate := &resources.Certificate{
			Address: c.Address, Issuer: b.run.cluster(c.Cluster), Request: c.Request, Host: on.Host, Files: c.Files, Owner: c.Owner,
			Reload: resources.Reload{Units: c.Reload, Reloader: on.Systemd(), Host: on.Host, CertFile: c.Files.Cert},
		}
		if c.Host == "" {
			certificate.Checkout = checkout
		}
		if b.run.op.destroys {
			paths := append(c.Files.Paths(), b.run.orphans.TakeFormerFiles(files, c)...)
			certificate.Removal = b.certificateRemoval(c.Address, c.Host, paths, staying)
		}
		b.addClient(c.Cluster, cluster.Client{
			Address: c.Address, Follow: certificate.Follow, Generation: c.Request.Generation, Host: on.Host, CertFile: c.Files.Cert,
		})
		node := b.add(certificate, []*engine.Node{b.serverNodes[c.Cluster]}, block)
		for _, file := range c.Files.Paths() {
			b.certificates[file] = append(b.certificates[file], certificateNode{node, c.Host, certificate})
		}
	}
}

// addClient does nothing for a cluster that the run leaves out.
func (b *builder) addClient(address string, client cluster.Client) {
	if c := b.run.cluster(address); c != nil {
		c.Clients = append(c.Clients, client)
	}
}

func (b *builder) certificateRemoval(address, on string, paths []string, staying []*config.Certificate) resources.CertificateRemoval {
	removal := resources.CertificateRemoval{Address: address, Host: b.run.hosts[on].Host, Files: paths}
	for _, c := range staying {
		if b.run.files.SameMachine(c.Host, on) {
			removal.Spared = append(removal.Spared, c.Files.Paths()...)
		}
	}
	return removal
}

func (b *builder) addOrphanCertificate(c prune.Certificate, after []*engine.Node) {
	block := b.orphanBlock(c.Entry)
	if c.Successor != nil {
		// The old files stay unless the new ones are in place.
		block.Needs = []string{c.Successor.Base}
	}
	removal := b.certificateRemoval(c.Entry.Address, c.Entry.Host, c.Files, b.run.files.Certificates)
	if c.Successor == nil && !b.run.op.destroys {
		removal.CheckRevoked = b.revokePruned(c)
	}
	b.add(removal, after, block)
}

// revokePruned tells every cluster of a certificate, since the record does not say whose it is. The function that it returns
// fails until they are done with it.
func (b *builder) revokePruned(c prune.Certificate) func() error {
	clusters := slices.DeleteFunc(slices.Clone(b.run.servers), func(s server) bool { return s.cluster == nil })
	for _, s := range clusters {
		s.cluster.Pruned = append(s.cluster.Pruned, cluster.Client{Address: c.Entry.Address, Host: b.run.hosts[c.Entry.Host].Host, CertFile: c.CertFile})
	}
	return func() (err error) {
		for _, s := range clusters {
			err = errors.Join(err, s.cluster.CheckRevoked(c.Entry.Address))
		}
		return err
	}
}

// certificatesOf returns the nodes that write a connection's files, and the test for whether one has yet to do so.
func (b *builder) certificatesOf(via config.Connection) (nodes []*engine.Node, pending func() bool) {
	var writers []*resources.Certificate
	for _, c := range slices.Concat(b.certificates[via.CAFile], b.certificates[via.CertFile], b.certificates[via.KeyFile]) {
		if b.run.files.SameMachine(c.on, via.Host) {
			nodes, writers = append(nodes, c.node), append(writers, c.certificate)
		}
	}
	return nodes, func() bool { return slices.ContainsFunc(writers, (*resources.Certificate).Pending) }
}
