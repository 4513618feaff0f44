package hosttest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"syscall"
	"testing/iotest"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
)

func second[T any](_ T, err error) error { return err }

func absentPaths(m *machine) {
	for _, name := range []string{m.path("absent"), m.path("absent/below")} {
		for call, err := range map[string]error{
			"Stat":      second(m.Stat(m.ctx, name)),
			"ReadFile":  second(m.ReadFile(m.ctx, name)),
			"ReadDir":   second(m.ReadDir(m.ctx, name)),
			"Digest":    second(m.Digest(m.ctx, name)),
			"SetAccess": m.SetAccess(m.ctx, name, host.Access{Mode: 0o600}),
			"Rename":    m.Rename(m.ctx, name, m.path("other")),
		} {
			if !errors.Is(err, fs.ErrNotExist) {
				m.t.Errorf("%s(%s) = %v, want fs.ErrNotExist", call, name, err)
			}
		}
		m.must(m.RemoveAll(m.ctx, name))
	}
	m.output("mkfifo", m.path("pipe"))
	for _, name := range []string{m.dir, m.path("pipe")} {
		m.fails("ReadFile of "+name, second(m.ReadFile(m.ctx, name)))
		m.fails("Digest of "+name, second(m.Digest(m.ctx, name)))
	}
}

func writeFile(m *machine) {
	for mode, content := range map[fs.FileMode]string{0o600: "", 0o666: "no newline", 0o755: strings.Repeat("\x00\xff\r\n", 1<<19)} {
		m.write("a/b/file", content, mode)
		m.equal("content is what was written", m.read("a/b/file") == content, true)
		info := m.stat("a/b/file")
		m.equal("mode, size and owner", []any{info.Mode, info.Size, info.UID}, []any{mode, int64(len(content)), m.facts.UID})
		digest, err := m.Digest(m.ctx, m.path("a/b/file"))
		m.must(err)
		m.equal("digest", digest, fmt.Sprintf("%x", sha256.Sum256([]byte(content))))
	}
	m.equal("directory", m.list("a/b"), "file")
	m.equal("parents", []fs.FileMode{m.stat("a").Mode, m.stat("a/b").Mode}, []fs.FileMode{fs.ModeDir | 0o755, fs.ModeDir | 0o755})
}

func failedWrite(m *machine) {
	m.write("file", "old", 0o644)
	broken := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(errors.New("cut short")))
	m.fails("WriteFile from a broken reader", m.WriteFile(m.ctx, m.path("file"), broken, host.Access{Mode: 0o644}))
	m.must(change.Poll(m.ctx, waitLimit, func() (bool, error) { return m.list("") == "file", nil }))
	m.equal("content", m.read("file"), "old")
}

func writeIsAtomic(m *machine) {
	m.write("file", "old", 0o600)
	r, w := io.Pipe()
	defer w.Close()
	var g errgroup.Group
	g.Go(func() error {
		defer r.Close()
		return m.WriteFile(m.ctx, m.path("file"), r, host.Access{Mode: 0o600})
	})
	m.must(second(w.Write(make([]byte, 4<<20))))
	m.equal("content during a write", m.read("file"), "old")
	for name := range strings.FieldsSeq(m.list("")) {
		m.equal("others' access to "+name, m.stat(name).Mode&0o077, fs.FileMode(0))
	}
	m.must(errors.Join(w.Close(), g.Wait()))
	m.equal("size", m.stat("file").Size, int64(4<<20))
}

func concurrentWrites(m *machine) {
	const size = 1 << 16
	var g errgroup.Group
	for n := range 24 {
		content := strings.NewReader(strings.Repeat(string(rune('a'+n)), size))
		g.Go(func() error { return m.WriteFile(m.ctx, m.path("new/dir/file"), content, host.Access{Mode: 0o644}) })
	}
	m.must(g.Wait())
	content := m.read("new/dir/file")
	m.equal("one writer's content", len(content) == size && strings.Trim(content, content[:1]) == "", true)
	m.equal("directory", m.list("new/dir"), "file")
}

func awkwardNames(m *machine) {
	for _, name := range []string{"two words", "-rf", `'"`, "$HOME", "*", `back\slash`, "new\nline", "é%s"} {
		m.write(name, name, 0o644)
		m.equal("content", m.read(name), name)
		m.equal("directory", m.list(""), name)
		digest, err := m.Digest(m.ctx, m.path(name))
		m.must(err)
		m.equal("digest", digest, fmt.Sprintf("%x", sha256.Sum256([]byte(name))))
		m.must(m.Symlink(m.ctx, name, m.path(name)))
		m.equal("link", m.stat(name).Link, name)
		m.must(m.RemoveAll(m.ctx, m.path(name)))
	}
}

func directories(m *machine) {
	for _, mode := range []fs.FileMode{0o700, 0o775} {
		m.must(m.MkdirAll(m.ctx, m.path("a/b"), host.Access{Mode: mode}))
		m.equal("mode", m.stat("a/b").Mode, fs.ModeDir|mode)
		m.equal("parent's mode", m.stat("a").Mode, fs.ModeDir|0o755)
	}
	m.equal("empty directory", m.list("a/b"), "")
	m.must(m.SetAccess(m.ctx, m.path("a/b"), host.Access{Mode: 0o700}))
	for _, name := range []string{"z", ".hidden", "a", "B"} {
		m.write("a/b/"+name, "", 0o644)
	}
	m.equal("mode of a parent that existed", m.stat("a/b").Mode, fs.ModeDir|0o700)
	m.equal("order", m.list("a/b"), ".hidden B a z")
	m.fails("MkdirAll on a file", m.MkdirAll(m.ctx, m.path("a/b/z"), host.Access{Mode: 0o755}))
	m.must(m.MkdirAll(m.ctx, m.path("empty"), host.Access{Mode: 0o755}))
	m.must(host.RemoveEmpty(m.ctx, m.Host, m.path("a"), m.path("absent"), m.path("empty")))
	m.equal("after RemoveEmpty", m.list(""), "a")
	m.must(m.RemoveAll(m.ctx, m.path("a")))
	m.equal("after RemoveAll", m.list(""), "")
}

func owners(m *machine) {
	m.needRoot()
	access := host.Access{Mode: 0o750, Owner: &host.Owner{UID: 1234, GID: 5678}}
	m.must(m.WriteFile(m.ctx, m.path("parent/file"), strings.NewReader(""), access))
	m.must(m.MkdirAll(m.ctx, m.path("parent/dir"), access))
	m.write("parent/later", "", 0o600)
	m.must(m.SetAccess(m.ctx, m.path("parent/later"), access))
	for _, name := range []string{"parent/file", "parent/dir", "parent/later"} {
		m.must(m.SetAccess(m.ctx, m.path(name), host.Access{Mode: 0o700}))
		info := m.stat(name)
		m.equal("owner of "+name, host.Owner{UID: info.UID, GID: info.GID}, *access.Owner)
	}
	m.equal("owner of the parent", m.stat("parent").UID, 0)
}

func links(m *machine) {
	m.write("dir/file", "content", 0o644)
	for _, target := range []string{"dangling", m.path("dir"), "../dir/file"} {
		m.must(m.Symlink(m.ctx, target, m.path("bin/link")))
		info := m.stat("bin/link")
		m.equal("link", []any{info.Mode.Type(), info.Link}, []any{fs.ModeSymlink, target})
	}
	m.equal("content through a link", m.read("bin/link"), "content")
	m.must(m.SetAccess(m.ctx, m.path("bin/link"), host.Access{Mode: 0o600}))
	m.equal("mode of the target", m.stat("dir/file").Mode, fs.FileMode(0o600))

	m.write("bin/link", "replaced", 0o644)
	m.must(m.Symlink(m.ctx, m.path("dir"), m.path("bin/other")))
	m.must(m.RemoveAll(m.ctx, m.path("bin/other")))
	m.equal("target of a replaced and a removed link", m.read("dir/file"), "content")
	m.equal("directory", m.list("bin"), "link")
}

func rename(m *machine) {
	m.write("a/new", "new", 0o644)
	m.write("a/old", "old", 0o644)
	m.must(m.Rename(m.ctx, m.path("a/new"), m.path("a/old")))
	m.must(m.MkdirAll(m.ctx, m.path("empty"), host.Access{Mode: 0o755}))
	before := m.stat("a/old").Stamp
	m.must(m.Rename(m.ctx, m.path("a"), m.path("empty")))
	m.equal("content", m.read("empty/old"), "new")
	m.equal("stamp of a file in a renamed directory", m.stat("empty/old").Stamp, before)

	m.write("full/file", "", 0o644)
	m.equal("Rename onto a full directory is fs.ErrExist", errors.Is(m.Rename(m.ctx, m.path("empty"), m.path("full")), fs.ErrExist), true)
	m.equal("reading through a file is ENOTDIR", errors.Is(second(m.ReadFile(m.ctx, m.path("full/file/below"))), syscall.ENOTDIR), true)
	m.equal("directories", []string{m.list(""), m.list("full")}, []string{"empty full", "file"})
}

func stamp(m *machine) {
	m.write("file", "one", 0o644)
	m.output("cp", "-p", m.path("file"), m.path("times"))
	before := m.stat("file").Stamp
	m.read("file")
	m.equal("stamp after a read", m.stat("file").Stamp, before)

	// The kernel's file clock ticks in milliseconds, so let it move on first.
	m.must(change.Poll(m.ctx, waitLimit, func() (bool, error) {
		m.write("clock", "one", 0o644)
		return m.stat("clock").Stamp != before, nil
	}))
	m.output("sh", "-c", `printf two >"$1" && touch -r "$2" "$1"`, "sh", m.path("file"), m.path("times"))
	if m.stat("file").Stamp == before {
		m.t.Error("the stamp missed a write that kept the size and the modification time")
	}
}
