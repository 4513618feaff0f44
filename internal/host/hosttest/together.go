package hosttest

import (
	"fmt"
	"slices"
	"sync"
)

// readsAtOnce guards a host that joins concurrent reads into one command, whose output
// a file or a link could be mistaken for.
func readsAtOnce(m *machine) {
	m.write("text", "one\n", 0o644)
	m.write("empty", "", 0o600)
	m.write("binary", "\x00\xff no newline", 0o755)
	m.write("dir/it's here", "\n\n", 0o644)
	m.write("heading", "a\n==> "+m.path("text")+" <==\nb", 0o644)
	m.output("mkfifo", m.path("pipe"))
	for name, target := range map[string]string{"link": "text", "dangling": "nowhere", "loop": "loop", "lines": "a\nb"} {
		m.must(m.Symlink(m.ctx, target, m.path(name)))
	}
	read := func(name string) string {
		info, statErr := m.Stat(m.ctx, m.path(name))
		content, readErr := m.ReadFile(m.ctx, m.path(name))
		return fmt.Sprintf("%+v %v %q %v", info, statErr, content, readErr)
	}
	plain := []string{"text", "empty", "absent", "link", "binary", "dir", "dir/it's here", "text/below", "dangling", "pipe", "loop", "text"}
	for _, names := range [][]string{plain, {"absent", "absent/below"}, append(slices.Clone(plain), "heading", "lines")} {
		together := make([]string, len(names))
		var reads sync.WaitGroup
		for i, name := range names {
			reads.Go(func() { together[i] = read(name) })
		}
		reads.Wait()
		for i, name := range names {
			m.equal(name+" among others", together[i], read(name))
		}
	}
}
