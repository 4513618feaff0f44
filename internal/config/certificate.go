package config

import (
	"path"
	"slices"

	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/resources"
)

var certificateAttributes = []string{"cluster", "common_name", "directory", "owner", "validity", "renew_before"}

type certificate struct {
	*resource
	cluster, directory, owner string
	request                   pki.Request
}

func decodeCertificate(r *reader) {
	c := &certificate{resource: r.resource(), cluster: r.reference("cluster", "etcd_cluster"), owner: r.text("owner", "")}
	c.request.CommonName = r.text("common_name", r.block.Name)
	c.request.Validity, c.request.RenewBefore = r.lifetime()
	switch c.request.CommonName {
	case "":
		r.invalid("common_name", "common_name must not be empty.")
	case "root":
		r.warnf("common_name", "A certificate for root", "etcd takes the common name as the user, so with auth on this certificate may do anything.")
	}
	r.checkIssuer(r.config.cluster(c.cluster))

	c.directory = r.clientFile("directory", c.resource)
	same := slices.IndexFunc(r.config.certificates, func(other *certificate) bool { return other.on == c.on && other.directory == c.directory })
	switch {
	case c.directory == "":
		r.errorf("directory", "Missing directory", "Give the directory for ca.crt, client.crt and client.key.")
	case c.on == "" && !path.IsAbs(c.directory):
		r.invalid("directory", "There is no directory on this machine to resolve it against: give an absolute path.")
	case same >= 0:
		r.errorf("directory", "Two certificates share a directory", "%s writes the same files. Give each a directory of its own.", r.config.certificates[same].Address)
	}
	r.config.certificates = append(r.config.certificates, c)
}

func (r *reader) checkIssuer(issuer *clusterBlock) {
	switch {
	case !r.has("cluster"):
		r.errorf("", "Missing cluster", "Name the cluster whose CA signs it, as in cluster = etcd_cluster.NAME.")
	case issuer == nil:
	case !issuer.tls.Enabled:
		r.errorf("cluster", "TLS is off", "%s has tls { enabled = false }, so it has no CA, and its clients need no certificate.", issuer.Address)
	case issuer.tls.ClientCA == nil && len(issuer.members) > 0 && issuer.members[0].Spec.Settings.Has("cert_file"):
		r.errorf("cluster", "No CA to sign with", "The members of %s bring their own certificates. Give their CA as ca_cert_file and ca_key_file in its tls block.", issuer.Address)
	}
}

func (r *Run) addCertificates() {
	for _, c := range r.config.certificates {
		if !r.covers(c.resource) {
			continue
		}
		site, issuer := r.site(c.on), r.clusters[c.cluster]
		block := r.dataBlock(c.resource, connection{cluster: c.cluster})
		block.Host = site.Name()
		node := r.addNode(&resources.Certificate{
			Address: c.Address, Issuer: issuer, Request: c.request, Host: site.Host, Directory: c.directory, Owner: c.owner,
		}, block)
		at := slices.IndexFunc(r.servers, func(s server) bool { return s.resource == issuer })
		node.After = []*engine.Node{r.servers[at].node}
	}
}
