package foreign

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/etcdform/etcdform/internal/sh"
)

var scripts = []string{
	`GOMAXPROCS=$(nproc) etcd`,
	`GOMAXPROCS=$(nproc) etcd --name="${ETCD_NAME}" --data-dir="$ETCD_DATA_DIR"`,
	`exec etcd $ARGS -name 'my node' --cors=a\ b`,
	"etcd \\\n  --name a # --name b\n",
	`cd data && ETCD_NAME=b nice -n 5 etcd >/dev/null 2>&1`,
	`N=c; export ETCD_MAX_WALS=7; ETCD_NAME=$N; ETCD_CORS=unexported; exec env ETCD_METRICS=extensive etcd --name=${M:-d}`,
	`true; sh -ec 'etcd "--name=$ETCD_NAME"'`,
}

// The etcd here prints what it was started with.
func TestUnwrapAgreesWithBash(t *testing.T) {
	dir := t.TempDir()
	const printer = "#!/bin/sh\nprintf '%s\\n' \"$(pwd -P)\" \"$@\"; env | grep ^ETCD_ | sort\n"
	if err := os.WriteFile(filepath.Join(dir, "etcd"), []byte(printer), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.Mkdir(filepath.Join(dir, "data"), 0o755); err != nil {
		t.Fatal(err)
	}
	env := []string{"PATH=" + dir + ":/usr/bin:/bin", "ETCD_NAME=a b", "ETCD_DATA_DIR=/var/lib/etcd", "ARGS=-max-wals  3"}
	for _, script := range scripts {
		bash := exec.Command("bash", "-c", strings.ReplaceAll(script, ">/dev/null", ""))
		bash.Dir, bash.Env = dir, env
		out, err := bash.Output()
		if err != nil {
			t.Fatal(script, err)
		}
		c, ok := Command{Argv: []string{"/bin/bash", "-c", script}, Env: env, Dir: dir}.Unwrap()
		if !ok {
			t.Errorf("%s: etcd was not found", script)
			continue
		}
		settings := slices.DeleteFunc(slices.Sorted(slices.Values(c.Env)), func(entry string) bool { return !strings.HasPrefix(entry, "ETCD_") })
		if diff := cmp.Diff(strings.Split(strings.TrimSpace(string(out)), "\n"), slices.Concat([]string{c.Dir}, c.Argv[1:], settings)); diff != "" {
			t.Errorf("%s (-bash +ours):\n%s", script, diff)
		}
	}
}

func TestUnwrapGuessesNothing(t *testing.T) {
	for _, argv := range [][]string{
		nil, {"bash"}, {"bash", "-c"}, {"bash", "/usr/local/bin/etcd"}, {"etcd", "gateway", "start"}, {"etcdctl"}, {"docker", "run", "etcd"},
		{"sh", "-c", "echo etcd"}, {"sh", "-c", "etcd 'open"}, {"sh", "-c", "etcd --name=$(hostname)"}, {"sh", "-c", "ETCD_NAME=`hostname` etcd"},
		{"sh", "-c", "cd $(mktemp -d); etcd"}, {"sh", "-c", ". /etc/etcd.env; etcd"}, {"bash", "-c", "set -a; source /etc/etcd.env; exec etcd"},
	} {
		if c, ok := (Command{Argv: argv}).Unwrap(); ok {
			t.Errorf("%q gives %q", argv, c.Argv)
		}
	}
}

// Any text is a script or not, and as a quoted word comes back unchanged.
func FuzzUnwrap(f *testing.F) {
	for _, script := range scripts {
		f.Add(script)
	}
	f.Add("etcd -{1..99999999}{1..99999999}")
	f.Fuzz(func(t *testing.T, text string) {
		if c, ok := (Command{Argv: []string{"sh", "-c", text}}).Unwrap(); ok && !isServer(c.Argv) {
			t.Fatalf("%q is no etcd", c.Argv)
		}
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\r"+unknown) || len(text) > 1000 {
			return
		}
		c, ok := Command{Argv: []string{"sh", "-c", "ETCD_NAME=" + sh.Quote(text) + " exec etcd -cors " + sh.Quote(text)}}.Unwrap()
		if want := (Command{Argv: []string{"etcd", "-cors", text}, Env: []string{"ETCD_NAME=" + text}}); !ok || !cmp.Equal(c, want) {
			t.Fatalf("got %q, want %q", c, want)
		}
	})
}
