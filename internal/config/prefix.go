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

	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform/resources"
)

// ownPrefix is where etcdform keeps keys of its own, such as its locks.
const ownPrefix = "/etcdform/"

var prefixAttributes = []string{"prefix", "values", "directory", "prune", "sensitive"}

type prefix struct {
	*resource
	prefix     string
	connection connection
	timeout    time.Duration
	prune      bool
	// keys are sorted.
	keys []resources.Key
}

func decodePrefix(r *reader) {
	res := r.resource()
	p := &prefix{
		resource: res, prefix: r.block.Name, connection: r.connection(res),
		timeout: r.positiveDuration("timeout", connectTimeout), prune: r.boolean("prune", false),
	}
	if name, ok := r.bytes("prefix"); ok {
		p.prefix = string(name)
	}
	res.path = p.prefix
	sensitive := r.boolean("sensitive", false) || r.has("values") && r.attribute("values").Sensitive
	add := func(suffix string, value []byte) {
		p.keys = append(p.keys, resources.Key{Key: p.prefix + suffix, Action: "set", Value: value, HasValue: true, Sensitive: sensitive})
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
	slices.SortFunc(p.keys, func(a, b resources.Key) int { return strings.Compare(a.Key, b.Key) })
	r.checkPrefix(p)
	r.config.prefixes = append(r.config.prefixes, p)
}

func (r *reader) checkPrefix(p *prefix) {
	own := func(k resources.Key) bool { return strings.HasPrefix(k.Key, ownPrefix) }
	switch last, _ := utf8.DecodeLastRuneInString(p.prefix); {
	case p.prefix == "":
		r.invalid("prefix", "The prefix must not be empty: that would be every key of the cluster.")
	case strings.HasPrefix(p.prefix, ownPrefix) || slices.ContainsFunc(p.keys, own):
		r.errorf("prefix", "Reserved prefix", "The keys under %s are etcdform's own.", ownPrefix)
	case p.prune && (unicode.IsLetter(last) || unicode.IsDigit(last)):
		r.warnf("prefix", "The prefix does not end in a separator", `Pruning "/app" also deletes "/apple". End the prefix in "/" unless that is meant.`)
	}
}

func (r *reader) prefixValues(p *prefix, add func(suffix string, value []byte)) {
	before := len(*r.diags)
	if values := r.attribute("values").Value; values.CanIterateElements() {
		p.keys = make([]resources.Key, 0, values.LengthInt())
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
	if p.prune && len(p.keys) == 0 && len(*r.diags) == before {
		r.warnf("values", "The prefix will be emptied", "values is empty, so prune deletes every key under the prefix that no other block declares.")
	}
}

func (r *reader) prefixDirectory(p *prefix, add func(suffix string, value []byte)) {
	switch err := r.readTree(r.text("directory", ""), add); {
	case err != nil:
		r.errorf("directory", "Cannot read directory", "%v.", err)
	case len(p.keys) > 0:
	case p.prune:
		r.errorf("directory", "Empty directory", "It has no files, or only hidden ones, so prune would delete every key under the prefix. If that is meant, write values = {} instead.")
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

func (r *Run) addPrefixes() {
	for _, p := range r.config.prefixes {
		if !r.covers(p.resource) {
			continue
		}
		connection, after := r.connect(p.connection)
		resource := &resources.Prefix{Address: p.Address, Prefix: p.prefix, Connection: connection, Keys: p.keys, Timeout: p.timeout}
		if p.prune {
			resource.Prunes = r.config.claims.unclaimedUnder(p)
		}
		r.addNode(resource, r.dataBlock(p.resource, p.connection)).After = after
	}
}
