package ssh

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/etcdform/etcdform/internal/sh"
)

// The contract suite cannot tell a batch that works from one that always falls back to single queries.
func TestBatchOutput(t *testing.T) {
	dir := t.TempDir()
	at := func(names ...string) (paths []string) {
		for _, name := range names {
			paths = append(paths, filepath.Join(dir, name))
		}
		return paths
	}
	for name, content := range map[string]string{"a": "one\n", "b": "", "c": "\x00two", "forged": "\n==> " + at("a")[0] + " <==\n"} {
		must(t, os.WriteFile(at(name)[0], []byte(content), 0o644))
	}
	must(t, os.Symlink("a", at("link")[0]))
	must(t, os.Symlink("a\nb", at("lines")[0]))
	ask := func(function string, paths []string) []byte {
		cmd := exec.Command("sh", "-c", functions+sh.Quote(append([]string{function}, paths...)...))
		cmd.Env = []string{"LC_ALL=C", "PATH=" + os.Getenv("PATH")}
		out, err := cmd.CombinedOutput()
		must(t, err)
		return out
	}
	summarise := func(replies []reply, show func(out string) string) (all []string) {
		for _, r := range replies {
			if r.status != 0 {
				all = append(all, errnoOf(strings.TrimSpace(string(r.out))).Error())
			} else {
				all = append(all, show(string(r.out)))
			}
		}
		return all
	}
	reads := func(names ...string) []string {
		return summarise(splitReads(at(names...), ask("ef_reads", at(names...))), strings.Clone)
	}
	stats := func(names ...string) []string {
		return summarise(splitStats(at(names...), ask("ef_stats", at(names...))), func(out string) string {
			info, _ := parseStat(out)
			return info.Mode.Type().String()[:1] + info.Link
		})
	}
	absent, notDir := syscall.ENOENT.Error(), syscall.ENOTDIR.Error()
	for what, c := range map[string][2][]string{
		"reads":            {reads("a", "none", "b", "a/below", "c"), {"one\n", absent, "", notDir, "\x00two"}},
		"absent reads":     {reads("none", "none/below"), {absent, absent}},
		"a forged heading": {reads("forged", "a"), nil},
		"stats":            {stats("link", "none", "a", "a/below", "."), {"La", absent, "-", notDir, "d"}},
		"absent stats":     {stats("none", "none/below"), {absent, absent}},
		"a two-line link":  {stats("lines", "link"), nil},
	} {
		if diff := cmp.Diff(c[1], c[0]); diff != "" {
			t.Errorf("%s (-want +got):\n%s", what, diff)
		}
	}
}
