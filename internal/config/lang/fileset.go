package lang

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// fileSet returns the regular files under dir that match a pattern, which has
// the syntax of path.Match, and ** and {a,b} besides.
//
// The doublestar library would select other files. It negates [!a], refuses an
// unclosed brace, and follows either all links to directories or none. Here only
// ** does not follow them.
func (f *Files) fileSet(dir, pattern string) (cty.Value, error) {
	patterns, err := alternatives(pattern)
	if err != nil {
		return cty.NilVal, err
	}
	tree, err := f.Tree("", dir)
	if err != nil {
		return cty.NilVal, publicError{err}
	}
	g := glob{tree: tree, found: cty.NewValueSet(cty.String), tried: map[globStep]bool{}}
	for _, pattern := range patterns {
		pattern = path.Clean(pattern)
		if _, err := path.Match(pattern, ""); err != nil || !fs.ValidPath(pattern) {
			return cty.NilVal, fmt.Errorf("%q is not a pattern of names inside the directory", pattern)
		}
		if err := g.search(".", pattern); err != nil {
			return cty.NilVal, err
		}
	}
	return cty.SetValFromValueSet(g.found), nil
}

// alternatives expands braces, innermost first.
func alternatives(pattern string) ([]string, error) {
	const most = 1000
	var done []string
	for pending, steps := []string{pattern}, 0; len(pending) > 0; steps++ {
		if steps > most {
			return nil, errors.New("the pattern has too many alternatives")
		}
		pattern, pending = pending[0], pending[1:]
		open := strings.LastIndexByte(pattern, '{')
		choices, rest, closed := strings.Cut(pattern[open+1:], "}")
		if open < 0 || !closed {
			done = append(done, pattern)
			continue
		}
		for choice := range strings.SplitSeq(choices, ",") {
			pending = append(pending, pattern[:open]+choice+rest)
		}
	}
	return done, nil
}

type globStep struct{ dir, pattern string }

type glob struct {
	tree  fs.FS
	found cty.ValueSet
	tried map[globStep]bool
}

func (g glob) search(dir, pattern string) error {
	if g.tried[globStep{dir, pattern}] {
		return nil
	}
	g.tried[globStep{dir, pattern}] = true
	entries, err := fs.ReadDir(g.tree, dir)
	if err != nil {
		return err
	}
	first, rest, more := strings.Cut(pattern, "/")
	if first == "**" && more {
		err = g.search(dir, rest)
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		matches, _ := path.Match(first, entry.Name())
		switch {
		case err != nil || !matches:
		case first == "**" && entry.IsDir():
			// Links are not followed here, since they may form a loop.
			err = g.search(name, pattern)
		case first == "**" && more:
		case more && g.mode(name).IsDir():
			err = g.search(name, rest)
		case !more && g.mode(name).IsRegular():
			g.found.Add(cty.StringVal(name))
		}
	}
	return err
}

// mode is that of a link's target.
func (g glob) mode(name string) fs.FileMode {
	info, err := fs.Stat(g.tree, name)
	if err != nil {
		return fs.ModeIrregular
	}
	return info.Mode()
}
