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

	"github.com/etcdform/etcdform/internal/spec"
)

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
	r.warnOfByteOrderMark(p.Keys...)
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
		// Only the first mistake is reported, since there may be thousands.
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
		r.warnOfLeftovers(p)
	case p.Prune:
		r.errorf("directory", "Empty directory",
			"It has no files, or only hidden ones, so prune would delete every key under the prefix. "+
				"If that is meant, write values = {} instead.")
	default:
		r.warnf("directory", "Empty directory", "It has no files, or only hidden ones, so the block sets no key.")
	}
}

// readTree visits the files under one of the operator's directories, except hidden
// files. An unreadable file is an error, because its key would otherwise be pruned.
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
