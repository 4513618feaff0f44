package foreign

import (
	"context"
	"io/fs"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// oneFile is a host that has only /srv/etcd.yml.
type oneFile struct {
	host.Host
	text string
}

func (h oneFile) ReadFile(_ context.Context, name string) ([]byte, error) {
	if name != "/srv/etcd.yml" {
		return nil, fs.ErrNotExist
	}
	return []byte(h.text), nil
}

var launches = []struct {
	name, args, env, file string
	// settings are as flags. rest is the unknown flags, what is unread, the variables that are kept, or the refusal.
	settings, rest string
}{
	{name: "nothing", settings: "--data-dir=/srv/default.etcd"},
	{name: "single dashes and separate values", args: "-name a -max-wals 7 -enable-pprof -newer 1 -other=2",
		settings: "--name=a --data-dir=/srv/a.etcd --max-wals=7 --enable-pprof=true", rest: "--newer=1 --other=2"},
	{name: "stray commas", env: "ETCD_LISTEN_PEER_URLS=http://10.0.0.1:2380,,http://10.0.0.2:2380, ETCD_DATA_DIR=/data//x/",
		settings: "--data-dir=/data/x --listen-peer-urls=http://10.0.0.1:2380,http://10.0.0.2:2380"},
	{name: "variables", env: "ETCD_NAME=a ETCD_NAME=b ETCD_WAL_DIR= ETCD_ENABLE_PPROF=True ETCD_TYPO=1 GOGC=50 LANG=C",
		settings: "--name=b --data-dir=/srv/b.etcd --enable-pprof=true", rest: "ETCD_TYPO GOGC=50"},
	{name: "a file hides flags and variables", args: "--config-file etcd.yml --max-wals=7 --newer", env: "ETCD_NAME=a", file: "wal-dir: wal",
		settings: "--data-dir=/srv/default.etcd --wal-dir=/srv/wal"},
	{name: "CRLF, nulls and retired keys", env: "ETCD_CONFIG_FILE=/srv/etcd.yml",
		file: "\ufeffname: 'a'  \r\nwal-dir:\r\ncors: ~\r\nmax-wals: null\r\n" +
			"ca-file: /ca\r\npeer-transport-security:\r\n  min-tls: x # old\r\n  cert-file:\r\n",
		settings: "--name=a --data-dir=/srv/a.etcd", rest: "ca-file peer-transport-security.min-tls"},
	{name: "a file that is gone", args: "--config-file /other.yml", rest: "it is gone"},
	{name: "a damaged file", args: "--config-file etcd.yml", file: "discovery-password: [hunter2", rest: "not valid YAML"},
}

func read(t *testing.T, l launch, file string) *Etcd {
	t.Helper()
	e, err := l.read(t.Context(), oneFile{text: file})
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func launchOf(args, env string) launch {
	return launch{Command: Command{Argv: strings.Fields("etcd " + args), Env: strings.Fields(env), Dir: "/srv"}}
}

func TestSettingsAreReadAsEtcdReadsThem(t *testing.T) {
	for _, c := range launches {
		t.Run(c.name, func(t *testing.T) {
			e := read(t, launchOf(c.args, c.env), c.file)
			if e.Refusal != nil {
				if text := e.Refusal.Error(); c.settings != "" || !strings.Contains(text, c.rest) || strings.Contains(text, "hunter2") {
					t.Fatal(text)
				}
				return
			}
			want, _, _ := flags.ParseCommand(strings.Fields(c.settings), nil)
			if diff := cmp.Diff(want.Args(), e.Settings.Args()); diff != "" {
				t.Error(diff)
			}
			if rest := strings.Join(append(append(e.UnknownFlags, e.Unread...), e.Env...), " "); rest != c.rest {
				t.Errorf("got %q, want %q", rest, c.rest)
			}
		})
	}
}

func TestAContainersPathsBecomeTheHosts(t *testing.T) {
	l := launchOf("--data-dir=/data/a --cert-file=/tls/a.crt --log-outputs=/dev/stderr", "")
	l.contained, l.mounts = true, []providers.Mount{{Source: "/var/lib/etcd", Target: "/data"}}
	if e := read(t, l, ""); e.Refusal == nil || !strings.Contains(e.Refusal.Error(), "cert_file, /tls/a.crt, is inside its container") {
		t.Errorf("got %v", e.Refusal)
	}
	l.mounts = append(l.mounts, providers.Mount{Source: "/etc/a.pem", Target: "/tls/a.crt"})
	if e := read(t, l, ""); e.DataDir() != "/var/lib/etcd/a" || e.Settings.Text("cert_file") != "/etc/a.pem" {
		t.Errorf("got %q, %v", e.Settings.Args(), e.Refusal)
	}
}

// takeover.json keeps the settings as arguments, so those must say the same again.
func FuzzLaunch(f *testing.F) {
	for _, c := range launches {
		f.Add(c.args, c.env, c.file)
	}
	f.Fuzz(func(t *testing.T, args, env, file string) {
		e := read(t, launchOf(args, env), file)
		if e.Refusal != nil {
			return
		}
		if !path.IsAbs(e.DataDir()) {
			t.Fatalf("the data is in %q", e.DataDir())
		}
		again := read(t, launch{Command: Command{Argv: append([]string{"etcd"}, e.Settings.Args()...)}}, "")
		for _, name := range []string{"name", "data_dir", "wal_dir", "cert_file", "listen_peer_urls", "initial_advertise_peer_urls"} {
			if got, want := again.Settings.Text(name), e.Settings.Text(name); got != want || len(again.UnknownFlags) > 0 {
				t.Fatalf("%s is %q, and was %q; unknown: %q", name, got, want, again.UnknownFlags)
			}
		}
	})
}
