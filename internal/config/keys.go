package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform/internal/spec"
)

// Key is an etcd_key block.
type Key struct {
	*Block
	Spec       spec.Key
	Connection Connection
}

func decodeKey(r *reader) {
	res := r.resource()
	r.alias("cacert", "ca_file")
	r.alias("cert", "cert_file")
	r.alias("client_key", "key_file")
	r.obsolete("etcdctl_bin", "etcdform has a client of its own.")
	action := r.choice("action")
	if action == spec.KeyWatch {
		r.alias("watch_timeout", "timeout")
		r.obsolete("command_timeout", "A watch is bounded by watch_timeout, or timeout.")
	} else {
		r.alias("command_timeout", "timeout")
		r.obsolete("watch_timeout", `Only action = "watch" watches.`)
	}
	k := &Key{Block: res, Connection: r.connection(res, "password"), Spec: spec.Key{
		Address:   res.Address,
		Key:       r.block.Name,
		Action:    action,
		TTL:       r.duration("ttl"),
		Timeout:   r.duration("timeout"),
		Sensitive: r.boolean("sensitive"),
	}}
	if name, ok := r.bytes("key"); ok {
		if k.Spec.Key = string(name); len(name) == 0 {
			r.invalid("key", "key must not be empty.")
		}
	}
	res.Path = k.Spec.Key
	r.exclusive("value", "value_file")
	if k.Spec.Value, k.Spec.HasValue = r.bytes("value"); k.Spec.HasValue {
		k.Spec.Sensitive = k.Spec.Sensitive || r.attribute("value").Sensitive
	} else if r.has("value_file") {
		k.Spec.Value, k.Spec.HasValue = r.file("value_file"), true
	}
	switch {
	case k.Spec.Action == spec.KeySet && !r.has("value") && !r.has("value_file"):
		r.errorf("", "Missing value", `Give value or value_file; value = "" sets an empty key.`)
	case k.Spec.TTL%time.Second != 0:
		r.invalid("ttl", "etcd counts ttl in whole seconds.")
	case k.Spec.TTL != 0 && k.Spec.Action != spec.KeySet:
		r.warnf("ttl", "ttl has no effect", `Only action = "set" gives a key a lease.`)
	}
	r.config.Keys = append(r.config.Keys, k)
}

// ownPrefix is where etcdform keeps keys of its own, such as its locks.
const ownPrefix = "/etcdform/"

// Prefix is an etcd_prefix block.
type Prefix struct {
	*Block
	Prefix     string
	Connection Connection
	Timeout    time.Duration
	Prune      bool
	// Keys are sorted.
	Keys []spec.Key
}

func decodePrefix(r *reader) {
	res := r.resource()
	p := &Prefix{
		Block: res, Prefix: r.block.Name, Connection: r.connection(res, "password"),
		Timeout: r.duration("timeout"), Prune: r.boolean("prune"),
	}
	if name, ok := r.bytes("prefix"); ok {
		p.Prefix = string(name)
	}
	res.Path = p.Prefix
	sensitive := r.boolean("sensitive") || r.has("values") && r.attribute("values").Sensitive
	add := func(suffix string, value []byte) {
		p.Keys = append(p.Keys, spec.Key{Key: p.Prefix + suffix, Action: spec.KeySet, Value: value, HasValue: true, Sensitive: sensitive})
	}
	r.exclusive("values", "directory")
	switch {
	case r.has("values"):
		r.prefixValues(p, add)
	case r.has("directory"):
		r.prefixDirectory(p, add)
	default:
		r.errorf("", "Missing values", "Give values, a map from the rest of each key to its value, or directory.")
	}
	slices.SortFunc(p.Keys, func(a, b spec.Key) int { return strings.Compare(a.Key, b.Key) })
	r.checkPrefix(p)
	r.config.Prefixes = append(r.config.Prefixes, p)
}

func (r *reader) checkPrefix(p *Prefix) {
	own := func(k spec.Key) bool { return strings.HasPrefix(k.Key, ownPrefix) }
	switch last, _ := utf8.DecodeLastRuneInString(p.Prefix); {
	case p.Prefix == "":
		r.invalid("prefix", "The prefix must not be empty: that would be every key of the cluster.")
	case strings.HasPrefix(p.Prefix, ownPrefix) || slices.ContainsFunc(p.Keys, own):
		r.errorf("prefix", "Reserved prefix", "The keys under %s are etcdform's own.", ownPrefix)
	case p.Prune && (unicode.IsLetter(last) || unicode.IsDigit(last)):
		r.warnf("prefix", "The prefix does not end in a separator",
			`Pruning "/app" also deletes "/apple". End the prefix in "/" unless that is meant.`)
	}
}

func (r *reader) prefixValues(p *Prefix, add func(suffix string, value []byte)) {
	before := len(*r.diags)
	if values := r.attribute("values").Value; values.CanIterateElements() {
		p.Keys = make([]spec.Key, 0, values.LengthInt())
	}
	r.entries("values", func(suffix string, v cty.Value) {
		// The first mistake stands for what may be very many.
		if len(*r.diags) > before {
			return
		}
		if text, ok := r.entryText("values", suffix, v); ok {
			add(suffix, []byte(text))
		}
	})
	if p.Prune && len(p.Keys) == 0 && len(*r.diags) == before {
		r.warnf("values", "The prefix will be emptied",
			"values is empty, so prune deletes every key under the prefix that no other block declares.")
	}
}

func (r *reader) prefixDirectory(p *Prefix, add func(suffix string, value []byte)) {
	switch err := r.readTree(r.text("directory"), add); {
	case err != nil:
		r.errorf("directory", "Cannot read directory", "%v.", err)
	case len(p.Keys) > 0:
	case p.Prune:
		r.errorf("directory", "Empty directory",
			"It has no files, or only hidden ones, so prune would delete every key under the prefix. "+
				"If that is meant, write values = {} instead.")
	default:
		r.warnf("directory", "Empty directory", "It has no files, or only hidden ones, so the block sets no key.")
	}
}

// readTree visits the files under one of the operator's directories, but for the
// hidden ones. Whatever it cannot read is an error: left out, it would be pruned.
func (r *reader) readTree(directory string, visit func(name string, content []byte)) error {
	if directory == "" {
		return errors.New("its name is empty")
	}
	files := r.config.files
	tree, err := files.Tree(r.block.Dir, directory)
	if err != nil {
		return err
	}
	root := files.Resolve(r.block.Dir, directory)
	return fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		hidden := strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if hidden || entry.IsDir() {
			return nil
		}
		content, err := files.ReadFile(root, "./"+filepath.FromSlash(name))
		switch {
		case err == nil:
			visit(name, content)
		case entry.Type() == fs.ModeSymlink:
			err = fmt.Errorf("%w; a link must lead to a file", err)
		}
		return err
	})
}

// claims say which blocks declare a key or a prefix. They cover all the files,
// whatever a run targets.
type claims struct {
	keys, prefixes map[string][]claim
	destinations   map[Connection]*Destination
}

type claim struct {
	by *Block
	at *Destination
	// writes is false for a watch.
	writes bool
}

// claimKeys fills in the claims, and refuses a key of a prefix that another block
// also writes.
func (c *Config) claimKeys() (diags hcl.Diagnostics) {
	if len(c.Prefixes) == 0 {
		return nil
	}
	all := claims{keys: map[string][]claim{}, prefixes: map[string][]claim{}, destinations: map[Connection]*Destination{}}
	locate := func(via Connection) *Destination { return c.DestinationOf(via, all.destinations) }
	for _, k := range c.Keys {
		all.keys[k.Spec.Key] = append(all.keys[k.Spec.Key], claim{k.Block, locate(k.Connection), k.Spec.Action != spec.KeyWatch})
	}
	for _, p := range c.Prefixes {
		own, reported := claim{p.Block, locate(p.Connection), true}, false
		all.prefixes[p.Prefix] = append(all.prefixes[p.Prefix], own)
		for _, k := range p.Keys {
			others := all.keys[k.Key]
			if i := slices.IndexFunc(others, func(o claim) bool { return o.writes && *o.at == *own.at }); i >= 0 && !reported {
				reported = true
				diags = append(diags, diagnostic(hcl.DiagError, p.Range, "Duplicate key",
					"%s and %s (%s) both manage the key %q. Leave it to one of them.",
					p.Address, others[i].by.Address, others[i].by.Range, c.WithoutSecrets()(k.Key)))
			}
			// Only another prefix would ask.
			if len(c.Prefixes) > 1 {
				all.keys[k.Key] = append(others, own)
			}
		}
	}
	c.claims = all
	return diags
}

// Unclaimed returns the test for whether p may prune a key under it.
func (c *Config) Unclaimed(p *Prefix) func(key string) bool {
	all := c.claims
	here := all.destinations[p.Connection.Anonymous()]
	applies := func(c claim) bool { return c.at.mayBe(here) }
	return func(key string) bool {
		if strings.HasPrefix(key, ownPrefix) || slices.ContainsFunc(all.keys[key], applies) {
			return false
		}
		for end := len(p.Prefix) + 1; end <= len(key); end++ {
			if slices.ContainsFunc(all.prefixes[key[:end]], applies) {
				return false
			}
		}
		return true
	}
}
