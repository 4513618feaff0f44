package config

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/resources"
)

// filesDir is where the configuration is: the directory of its first file, in
// whatever order they were given.
func (c *Config) filesDir() string { return filepath.Dir(slices.Min(c.files.Names())) }

func (r *Run) backend() (record.Backend, error) {
	o := r.options
	local := record.Local{Dir: o.RecordDir, Root: o.Root}
	switch {
	case filepath.IsAbs(o.RecordDir):
		return local, nil
	case o.RecordDir != "":
		return nil, errors.New("Options.RecordDir must be an absolute path")
	case r.config.options.FS != nil:
		return nil, errors.New("a configuration from an FS has no directory to keep its record in: set Options.RecordDir")
	}
	local.Dir = filepath.Join(r.config.filesDir(), ".etcdform")
	if own := cmp.Or(o.Root, o.CacheDir); own != "" {
		local.Spare = filepath.Join(own, "record-"+record.Fingerprint(local.Dir))
	}
	return local, nil
}

// Recall tells the clusters what the record knows. It takes no lock and writes
// nothing. A run that does not Lock calls it before it observes.
func (r *Run) Recall(ctx context.Context) error {
	backend, err := r.backend()
	if err != nil {
		return err
	}
	if r.recalled, err = backend.Get(ctx, record.DefaultWorkspace); err != nil {
		return err
	}
	for address, c := range r.clusters {
		var known record.Cluster
		if known, c.Known = r.recalled.Cluster(address); known.Local && !slices.Contains(c.Sites, r.site("")) {
			c.Sites = append(c.Sites, r.site(""))
		}
	}
	return nil
}

func (r *Run) lockRecord(ctx context.Context, operation string) (context.Context, error) {
	backend, err := r.backend()
	if err != nil {
		return nil, err
	}
	ctx, unlock, err := backend.Lock(ctx, record.DefaultWorkspace, record.NewHolder(operation))
	if err != nil {
		return nil, err
	}
	// As a closer it outlasts the hosts' locks, which the next holder will want.
	r.closers = append(r.closers, unlock)
	return ctx, r.Recall(ctx)
}

// An Ending is how an apply or a destroy went.
type Ending struct {
	Destroyed, DataDeleted bool
	// Succeeded holds the addresses of the blocks that reached their goal, and
	// Touched those of the blocks that changed anything on the way.
	Succeeded, Touched map[string]bool
}

// Finish records a run that holds the Lock.
func (r *Run) Finish(ctx context.Context, e Ending) error {
	backend, err := r.backend()
	if err != nil {
		return err
	}
	var u record.Update
	for _, name := range r.config.files.Names() {
		if relative, err := filepath.Rel(r.config.filesDir(), name); err == nil {
			u.Files = append(u.Files, relative)
		}
	}
	r.config.eachEntry(func(entry record.Resource, wanted bool) {
		switch stays := wanted && !e.Destroyed; {
		case stays && (e.Succeeded[entry.Address] || e.Touched[entry.Address]):
			u.Applied = append(u.Applied, entry)
		case !stays && e.Succeeded[entry.Address]:
			u.Removed = append(u.Removed, entry.Address)
		}
	})
	for address, c := range r.clusters {
		if founded, local := c.Founded(); e.DataDeleted && e.Succeeded[address] {
			u.Erased = append(u.Erased, address)
		} else if founded {
			known, _ := r.recalled.Cluster(address)
			u.Founded = append(u.Founded, record.Cluster{Address: address, Local: local || known.Local})
		}
	}
	return record.Save(ctx, backend, record.DefaultWorkspace, r.recalled, r.recalled.With(u))
}

// eachEntry visits what the record would say of each block. wanted is false for a
// block that leaves nothing behind.
func (c *Config) eachEntry(visit func(entry record.Resource, wanted bool)) {
	public := c.withoutSecrets()
	for _, i := range c.installations {
		entry := i.entry()
		entry.Installation = &record.Installation{
			Method: i.Method, Source: public(i.Source), Checksum: public(i.Checksum),
			BinDir: public(i.BinDir), Repo: public(i.Repo), Tag: public(i.Tag),
		}
		// The query of a signed URL is a credential.
		if strings.Contains(i.Source, "://") && strings.ContainsAny(i.Source, "?@") {
			entry.Installation.Source = ""
		}
		if i.Version != nil {
			entry.Installation.Version = public(i.Version.String())
		}
		visit(entry, !i.delete)
	}
	for _, s := range c.services {
		entry := s.entry()
		entry.Members = []record.Member{{Name: s.spec.Name, Host: s.on}}
		visit(entry, s.action != resources.ActionDelete)
	}
	for _, block := range c.clusters {
		entry := block.entry()
		for _, m := range block.members {
			entry.Members = append(entry.Members, record.Member{Name: m.Spec.Name, Host: m.on})
		}
		visit(entry, true)
	}
	for _, b := range c.backups {
		entry := b.entry()
		entry.Backup = &record.Backup{Name: b.name, Cluster: b.cluster, Directory: public(b.directory)}
		visit(entry, true)
	}
	for _, cert := range c.certificates {
		entry := cert.entry()
		entry.Certificate = &record.Certificate{Directory: public(cert.directory)}
		visit(entry, true)
	}
	for _, b := range c.authBlocks {
		visit(b.entry(), b.wanted())
	}
	for _, k := range c.keys {
		entry := k.entry()
		entry.Key = recordedKey(k.Key.Key, k.connection, public)
		visit(entry, k.Action == "set")
	}
	for _, p := range c.prefixes {
		visit(p.recorded(public), true)
	}
}

func recordedKey(name string, via connection, public func(string) string) *record.Key {
	return &record.Key{
		Name: []byte(public(name)), Cluster: via.cluster, Username: public(via.username),
		Endpoints: strings.FieldsFunc(public(via.urls), func(c rune) bool { return c == ',' }),
		CAFile:    public(via.caFile), CertFile: public(via.certFile), KeyFile: public(via.keyFile),
	}
}

func (res *resource) entry() record.Resource {
	return record.Resource{Address: res.Address, Type: res.Address[:strings.IndexAny(res.Address, ".[")], Host: res.on}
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
