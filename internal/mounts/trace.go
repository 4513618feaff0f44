package mounts

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
)

// An Entry is a file or a directory, by its path without links.
type Entry struct {
	Path string
	Info host.Info
}

// A Trail records how the kernel resolves a path.
type Trail struct {
	// Entry is where the path leads. Its Info is zero unless Exists.
	Entry
	Exists bool
	// Entered are the directories that exist on the way, in order, from / on.
	Entered []Entry
	// Dangling is a link on the way whose target does not exist, or "".
	Dangling string
}

// Nearest is the path itself if that exists, and otherwise the directory in which the rest would be created.
func (t Trail) Nearest() Entry {
	if t.Exists {
		return t.Entry
	}
	return t.Entered[len(t.Entered)-1]
}

// maxLinks is Linux's limit.
const maxLinks = 40

// Trace follows an absolute path. It takes one round trip, and one more for each link.
func Trace(ctx context.Context, h host.Host, name string) (Trail, error) {
	type element struct{ name, link string }
	split := func(p, link string) (elements []element) {
		for part := range strings.SplitSeq(p, "/") {
			if part != "" && part != "." {
				elements = append(elements, element{part, link})
			}
		}
		return elements
	}
	type answer struct {
		info host.Info
		err  error
	}
	known := map[string]answer{}
	stat := func(at string, ahead []element) answer {
		if _, ok := known[at]; !ok {
			paths := []string{at}
			for _, e := range ahead {
				paths = append(paths, path.Join(paths[len(paths)-1], e.name))
			}
			for i, a := range parallel.Map(paths, func(p string) (a answer) { a.info, a.err = h.Stat(ctx, p); return a }) {
				known[paths[i]] = a
			}
		}
		return known[at]
	}

	var trail Trail
	at, rest, links := element{name: "/"}, split(name, ""), 0
	for {
		found := stat(at.name, rest)
		switch {
		case errors.Is(found.err, fs.ErrNotExist) && len(trail.Entered) > 0:
			trail.Path, trail.Dangling = at.name, at.link
			for _, e := range rest {
				trail.Path = path.Join(trail.Path, e.name)
			}
			return trail, nil
		case found.err != nil:
			return trail, found.err
		case found.info.Link != "":
			links++
			if links > maxLinks {
				return trail, &fs.PathError{Op: "follow", Path: name, Err: syscall.ELOOP}
			}
			rest = slices.Concat(split(found.info.Link, at.name), rest)
			at = (element{name: path.Dir(at.name)})
			if path.IsAbs(found.info.Link) {
				at.name = "/"
			}
		case len(rest) == 0:
			trail.Entry, trail.Exists = Entry{at.name, found.info}, true
			return trail, nil
		case !found.info.Mode.IsDir():
			return trail, &fs.PathError{Op: "follow", Path: at.name, Err: syscall.ENOTDIR}
		default:
			trail.Entered = append(trail.Entered, Entry{at.name, found.info})
			at, rest = element{path.Join(at.name, rest[0].name), rest[0].link}, rest[1:]
		}
	}
}
