package prune

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// A recorder turns blocks into what the record says of them.
type recorder struct {
	files *config.Config
	place Place
	// public empties any text with a secret in it.
	public func(string) string
	// connections holds the entry of each connection, without a name.
	connections map[config.Connection]record.Key
}

// Entries visits what the record would say of each block. creates is false for a block that leaves nothing behind.
func Entries(c *config.Config, place Place, visit func(entry record.Resource, creates bool)) {
	rec := recorder{c, place, c.WithoutSecrets(), map[config.Connection]record.Key{}}
	for _, i := range c.Installations {
		entry := entryOf(i.Block)
		entry.Installation = rec.installation(i.Spec.Method, i.Spec.Installation)
		visit(entry, !i.Delete)
	}
	for _, s := range c.Services {
		entry := entryOf(s.Block)
		entry.Members = []record.Member{rec.member(&s.Spec)}
		visit(entry, s.Action != spec.ActionDelete)
	}
	for _, block := range c.Clusters {
		visit(rec.inCluster(entryOf(block.Block), block), true)
	}
	for _, b := range c.Backups {
		entry := rec.inCluster(entryOf(b.Block), c.Cluster(b.Cluster))
		entry.Backup = &record.Backup{Name: b.Name, Cluster: b.Cluster, Directory: rec.public(b.Directory)}
		visit(entry, true)
	}
	for _, cert := range c.Certificates {
		entry := entryOf(cert.Block)
		entry.Certificate = rec.certificate(cert.Files)
		visit(entry, true)
	}
	for _, b := range c.AuthBlocks {
		entry := entryOf(b.Block)
		entry.Key = rec.key(b.Name(), b.Connection)
		visit(entry, b.Creates())
	}
	for _, k := range c.Keys {
		entry := entryOf(k.Block)
		entry.Key = rec.key(k.Spec.Key, k.Connection)
		entry.Key.Sensitive = k.Spec.Sensitive
		visit(entry, k.Spec.Action == spec.KeySet)
	}
	for _, p := range c.Prefixes {
		visit(rec.prefix(p), true)
	}
}

func entryOf(res *config.Block) record.Resource {
	return record.Resource{Address: res.Address, Type: lang.TypeOf(res.Address), Host: res.Host}
}

func (rec recorder) installation(method string, i providers.Installation) *record.Installation {
	entry := &record.Installation{
		Method: method, Source: rec.public(i.Source), Checksum: rec.public(i.Checksum),
		BinDir: rec.public(i.BinDir), InstallDir: rec.public(i.InstallDir), Repo: rec.public(i.Repo), Tag: rec.public(i.Tag),
	}
	// The query of a signed URL is a credential.
	if strings.Contains(i.Source, "://") && strings.ContainsAny(i.Source, "?@") {
		entry.Source = ""
	}
	if i.Version != nil {
		entry.Version = rec.public(i.Version.String())
	}
	entry.Partial = entry.Source != i.Source || entry.Repo != i.Repo || entry.Tag != i.Tag || entry.BinDir != i.BinDir ||
		entry.InstallDir != i.InstallDir || i.Version != nil && entry.Version == ""
	return entry
}

func (rec recorder) member(declared *spec.Member) record.Member {
	m := record.Member{Name: declared.Name, Host: declared.Host}
	if rec.files.Backend.Shared() {
		m.Place = rec.machine(declared.Host)
	}
	if declared.MayInstall && declared.Program == "" {
		m.Installation = rec.installation(declared.InstallMethod, declared.Installation)
	}
	return m
}

func (rec recorder) inCluster(entry record.Resource, block *config.Cluster) record.Resource {
	entry.ClusterName = block.Spec.Name
	for _, m := range block.Spec.Members {
		entry.Members = append(entry.Members, rec.member(&m.Spec))
	}
	return entry
}

func (rec recorder) key(name string, via config.Connection) *record.Key {
	k, known := rec.connections[via]
	if !known {
		k = rec.connection(via)
		rec.connections[via] = k
	}
	k.Name = []byte(rec.public(name))
	return &k
}

func (rec recorder) connection(via config.Connection) record.Key {
	var servers []string
	s := rec.files.ServerOf(via)
	if s.Cluster != nil {
		servers = []string{s.Cluster.Address}
	}
	for _, service := range s.Services {
		if via.Reaches(service.Host, service.Spec.Settings) {
			servers = append(servers, service.Address)
		}
	}
	slices.Sort(servers)
	return record.Key{
		Cluster: via.Cluster, Servers: servers, Username: rec.public(via.Username),
		Endpoints: strings.FieldsFunc(rec.public(via.URLs), func(c rune) bool { return c == ',' }),
		CAFile:    rec.public(via.CAFile), CertFile: rec.public(via.CertFile), KeyFile: rec.public(via.KeyFile),
	}
}

// prefix names every key, since the others under the prefix are not the block's.
func (rec recorder) prefix(p *config.Prefix) record.Resource {
	entry := entryOf(p.Block)
	entry.Prefix = &record.Prefix{Key: *rec.key(p.Prefix, p.Connection), Keys: slices.Grow([][]byte(nil), len(p.Keys))}
	for _, k := range p.Keys {
		entry.Prefix.Sensitive = k.Sensitive
		if rec.public(k.Key) != "" {
			entry.Prefix.Keys = append(entry.Prefix.Keys, []byte(k.Key))
		}
	}
	return entry
}

// machine stands for a host whatever its label. It goes by the files, as
// ~/.ssh/config differs among a team.
func (rec recorder) machine(on string) string {
	if block := rec.files.Hosts[on]; block != nil {
		return record.Fingerprint(fmt.Sprint(rec.public(block.Address), " ", block.Port))
	}
	return record.Fingerprint(rec.place.Machine + " " + rec.place.Root)
}
