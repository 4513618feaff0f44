package config

import (
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/resources"
)

// A recorder turns blocks into what the record says of them.
type recorder struct {
	config *Config
	root   string
	// public empties any text with a secret in it.
	public func(string) string
	// ways holds the entry of each connection, without a name.
	ways map[connection]record.Key
}

// eachEntry visits what the record would say of each block. wanted is false for a
// block that leaves nothing behind.
func (r *Run) eachEntry(visit func(entry record.Resource, wanted bool)) {
	c := r.config
	rec := recorder{c, r.options.Root, c.withoutSecrets(), map[connection]record.Key{}}
	for _, i := range c.installations {
		entry := i.entry()
		entry.Installation = rec.installation(i.Method, i.Installation)
		visit(entry, !i.delete)
	}
	for _, s := range c.services {
		entry := s.entry()
		entry.Members = []record.Member{rec.member(s.on, &s.spec)}
		visit(entry, s.action != resources.ActionDelete)
	}
	for _, block := range c.clusters {
		visit(rec.inCluster(block.entry(), block), true)
	}
	for _, b := range c.backups {
		entry := rec.inCluster(b.entry(), c.cluster(b.cluster))
		entry.Backup = &record.Backup{Name: b.name, Cluster: b.cluster, Directory: rec.public(b.directory)}
		visit(entry, true)
	}
	for _, cert := range c.certificates {
		entry := cert.entry()
		entry.Certificate = &record.Certificate{Directory: rec.public(cert.directory)}
		visit(entry, true)
	}
	for _, b := range c.authBlocks {
		entry := b.entry()
		entry.Key = rec.key(b.name(), b.connection)
		visit(entry, b.wanted())
	}
	for _, k := range c.keys {
		entry := k.entry()
		entry.Key = rec.key(k.Key.Key, k.connection)
		entry.Key.Sensitive = k.Sensitive
		visit(entry, k.Action == "set")
	}
	for _, p := range c.prefixes {
		visit(rec.prefix(p), true)
	}
}

func (res *resource) entry() record.Resource {
	return record.Resource{Address: res.Address, Type: lang.TypeOf(res.Address), Host: res.on}
}

func (rec recorder) installation(method string, i providers.Installation) *record.Installation {
	entry := &record.Installation{
		Method: method, Source: rec.public(i.Source), Checksum: rec.public(i.Checksum),
		BinDir: rec.public(i.BinDir), Repo: rec.public(i.Repo), Tag: rec.public(i.Tag),
	}
	// The query of a signed URL is a credential.
	if strings.Contains(i.Source, "://") && strings.ContainsAny(i.Source, "?@") {
		entry.Source = ""
	}
	if i.Version != nil {
		entry.Version = rec.public(i.Version.String())
	}
	entry.Partial = entry.Source != i.Source || entry.Repo != i.Repo || entry.Tag != i.Tag || entry.BinDir != i.BinDir ||
		i.Version != nil && entry.Version == ""
	return entry
}

func (rec recorder) member(on string, spec *member.Spec) record.Member {
	m := record.Member{Name: spec.Name, Host: on}
	if rec.config.backend.shared() {
		m.Place = rec.place(on)
	}
	if spec.MayInstall && spec.Program == "" {
		m.Installation = rec.installation(spec.InstallMethod, spec.Installation)
	}
	return m
}

func (rec recorder) inCluster(entry record.Resource, block *clusterBlock) record.Resource {
	entry.ClusterName = block.name
	for _, m := range block.members {
		entry.Members = append(entry.Members, rec.member(m.on, &m.Spec))
	}
	return entry
}

func (rec recorder) key(name string, via connection) *record.Key {
	k, known := rec.ways[via]
	if !known {
		k = rec.way(via)
		rec.ways[via] = k
	}
	k.Name = []byte(rec.public(name))
	return &k
}

func (rec recorder) way(via connection) record.Key {
	var servers []string
	s := rec.config.serverOf(via)
	if s.cluster != nil {
		servers = []string{s.cluster.Address}
	}
	for _, service := range s.services {
		if via.reaches(service.on, service.spec.Settings) {
			servers = append(servers, service.Address)
		}
	}
	slices.Sort(servers)
	return record.Key{
		Cluster: via.cluster, Servers: servers, Username: rec.public(via.username),
		Endpoints: strings.FieldsFunc(rec.public(via.urls), func(c rune) bool { return c == ',' }),
		CAFile:    rec.public(via.caFile), CertFile: rec.public(via.certFile), KeyFile: rec.public(via.keyFile),
	}
}

// prefix names every key, since the others under the prefix are not the block's.
func (rec recorder) prefix(p *prefix) record.Resource {
	entry := p.entry()
	entry.Prefix = &record.Prefix{Key: *rec.key(p.prefix, p.connection), Keys: slices.Grow([][]byte(nil), len(p.keys))}
	for _, k := range p.keys {
		entry.Prefix.Sensitive = k.Sensitive
		if rec.public(k.Key) != "" {
			entry.Prefix.Keys = append(entry.Prefix.Keys, []byte(k.Key))
		}
	}
	return entry
}

// name is that of the block's role or user, and empty for etcd_auth.
func (b *authBlock) name() string {
	switch {
	case b.role != nil:
		return b.role.Name
	case b.user != nil:
		return b.user.Name
	}
	return ""
}

// withoutSecrets returns a function that empties any text with a secret in it.
func (c *Config) withoutSecrets() func(string) string {
	var pairs []string
	for _, secret := range c.Secrets() {
		if secret != "" {
			pairs = append(pairs, secret, "")
		}
	}
	eraser := strings.NewReplacer(pairs...)
	return func(text string) string {
		if eraser.Replace(text) != text {
			return ""
		}
		return text
	}
}
