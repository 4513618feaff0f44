package flags

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"math/big"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"sigs.k8s.io/yaml"
)

func decodeText(name, text string) (Settings, bool) {
	s, diags := Settings{}.Decode(name, cty.StringVal(text), hcl.Range{})
	return s, !diags.HasErrors() && s.Has(name)
}

// A list of URLs that is accepted means the same addresses to etcd's parser.
func FuzzURLList(f *testing.F) {
	for text, valid := range map[string]bool{
		"http://127.0.0.1:2379": true, "https://[::1]:1, http://localhost:2": true, "unix://a:1,unixs:///run/e": true,
		"http://[::1%25lo]:1": true, "unix:/run/e": true, "http://:1": true,
		"unix:a": false, "HTTPS://a:1": false, "http://a:1/": false, ",": false, "http://u:p@a:1": false, "*": false,
	} {
		if _, ok := decodeText("advertise_client_urls", text); ok != valid {
			f.Errorf("%q: accepted is %t", text, ok)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, ok := decodeText("advertise_client_urls", text)
		if !ok {
			return
		}
		urls := s.List("advertise_client_urls")
		for i, e := range s.endpoints("advertise_client_urls") {
			parsed, err := types.NewURLs(urls[i : i+1])
			if err != nil {
				t.Fatalf("etcd refuses %q: %v", urls[i], err)
			}
			u := parsed[0]
			want := endpoint{scheme: u.Scheme, host: u.Host + u.Path}
			if strings.HasPrefix(urls[i], "http") {
				want.host = u.Hostname()
				want.port, _ = strconv.Atoi(u.Port())
			}
			if e != want || e.isTLS() != (strings.HasPrefix(urls[i], "https:") || strings.HasPrefix(urls[i], "unixs:")) {
				t.Errorf("%q is read as %+v, and by etcd as %+v", urls[i], e, want)
			}
		}
	})
}

// An initial cluster that is accepted has the same members for etcd, each at URLs of its own.
func FuzzInitialCluster(f *testing.F) {
	for _, seed := range []string{
		"a=http://a:1,a=http://a:2, b=unix://b:1", "a=http://a:1,b=HTTP://a:1", "a=unix:///é,b=unix:///%C3%A9", "a b=http://a:1", "=",
		"a==",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, ok := decodeText("initial_cluster", text)
		if !ok {
			return
		}
		members, err := types.NewURLsMap(s.Text("initial_cluster"))
		if err != nil {
			t.Fatalf("etcd refuses %q: %v", s.Text("initial_cluster"), err)
		}
		ours, theirs := map[string]int{}, map[string]int{}
		for _, item := range s.List("initial_cluster") {
			name, _, _ := strings.Cut(item, "=")
			ours[name]++
		}
		for name, urls := range members {
			theirs[name] = len(urls)
		}
		if urls := members.URLs(); !maps.Equal(ours, theirs) || len(slices.Compact(slices.Clone(urls))) != len(urls) {
			t.Errorf("etcd reads %q as %s", text, members)
		}
	})
}

// A client endpoint that is accepted is one URL, with an address that can be dialled.
func FuzzIsClientURL(f *testing.F) {
	for text, want := range map[string]bool{
		"http://a:1": true, "https://[::1]:65535": true, "unixs:///run/e": true,
		"http://a:65536": false, "http://a:0": false, "http://a:1?x": false, "http://a,b:1": false, "http://:1": false,
		"HTTPS://a:1": false,
	} {
		if IsClientURL(text) != want {
			f.Errorf("%q: want %t", text, want)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !IsClientURL(text) {
			return
		}
		urls, err := types.NewURLs(strings.Split(text, ","))
		if err != nil || len(urls) != 1 {
			t.Fatalf("etcd reads %q as %v, %v", text, urls, err)
		}
		port, err := strconv.ParseUint(urls[0].Port(), 10, 16)
		if strings.HasPrefix(text, "http") && (err != nil || port == 0) || urls[0].Hostname()+urls[0].Path == "" && urls[0].Host == "" {
			t.Errorf("%q has no address", text)
		}
	})
}

// A URL's password is hidden, however it is spelled.
func FuzzURLPassword(f *testing.F) {
	for _, password := range []string{"hunter2", "100%", "a/b", "a#b", "a?b", "a b", "a@b", "1/2", ""} {
		f.Add("me", password)
	}
	f.Fuzz(func(t *testing.T, user, password string) {
		for _, text := range []string{
			"http://" + url.QueryEscape(user) + ":" + password + "@p:1",
			"http://a:1," + (&url.URL{Scheme: "http", User: url.UserPassword(user, password), Host: "p"}).String(),
		} {
			if s, ok := decodeText("discovery_proxy", text); ok {
				if rendering, _ := s.Render(version("3.6.17"), false); len(rendering.Args) > 0 || len(rendering.SecretEnv) != 1 {
					t.Errorf("%q is passed as %q", text, rendering.Args)
				}
			}
		}
	})
}

// Durations agree with Go's, days and bare numbers are exact, and the spelling for etcd reads back.
func FuzzDuration(f *testing.F) {
	for text, want := range map[string]time.Duration{
		"90m": 90 * time.Minute, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "4.35": 4350 * time.Millisecond, "010": 10 * time.Second,
		"1h0.5s": time.Hour + time.Second/2, "1µs": time.Microsecond, "106751d": 106751 * 24 * time.Hour,
		"106752d": -1, "106751d24h": -1, "0x1p4": -1, "NaN": -1, "d": -1, "1d-1h": -1, "1h1d": -1, "": -1,
	} {
		if got, ok := Duration(text, time.Second); ok != (want >= 0) || ok && got != want {
			f.Errorf("%q gives %v, %t; want %v", text, got, ok, want)
		}
		f.Add(text, uint32(1), uint64(want))
	}
	f.Fuzz(func(t *testing.T, text string, days uint32, nanoseconds uint64) {
		got, ok := Duration(text, time.Second)
		if want, err := time.ParseDuration(text); err == nil && (!ok || got != want) {
			t.Errorf("%q gives %v, %t; Go reads %v", text, got, ok, want)
		}
		if back, err := time.ParseDuration(spellDuration(got)); ok && (err != nil || back != got) {
			t.Errorf("%v is spelled %q", got, spellDuration(got))
		}
		sum := new(big.Int).Mul(big.NewInt(int64(days)), big.NewInt(int64(24*time.Hour)))
		sum.Add(sum, new(big.Int).SetUint64(nanoseconds))
		for text, want := range map[string]*big.Int{
			fmt.Sprintf("%dd%dns", days, nanoseconds):                sum,
			fmt.Sprintf("%d.%09d", nanoseconds/1e9, nanoseconds%1e9): new(big.Int).SetUint64(nanoseconds),
		} {
			if got, ok := Duration(text, time.Second); ok != want.IsInt64() || ok && int64(got) != want.Int64() {
				t.Errorf("%q gives %d, %t; want %d", text, got, ok, want)
			}
		}
	})
}

// flagSet takes the table's flags as etcd declares them.
func flagSet() *flag.FlagSet {
	set := flag.NewFlagSet("etcd", flag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.Usage = func() {}
	set.String("config-file", "", "")
	for _, def := range table {
		switch def.kind {
		case kindRefused:
		case kindBool:
			set.Bool(def.flag(), false, "")
		case kindNumber:
			set.Int64(def.flag(), 0, "")
		case kindDuration:
			set.Duration(def.flag(), 0, "")
		default:
			set.String(def.flag(), "", "")
		}
	}
	return set
}

// checkArgs compares parseArgs with Go's flag package, and returns false where that would end etcd.
func checkArgs(t *testing.T, args []string) bool {
	set := flagSet()
	if set.Parse(args) != nil || set.NArg() > 0 {
		return false
	}
	got, configFile, unknown := parseArgs(args)
	var want Settings
	set.Visit(func(f *flag.Flag) {
		if f.Name != "config-file" {
			want = want.With(strings.ReplaceAll(f.Name, "-", "_"), f.Value.String())
		}
	})
	for _, name := range slices.Concat(got.Set(), want.Set()) {
		// Repeated gates add up, and a value out of bounds is kept as it was written.
		if _, err := row(name).parse(want.Text(name)); got.Text(name) != want.Text(name) && name != "feature_gates" && err == nil {
			t.Errorf("in %q, %s is %q; etcd reads %q", args, name, got.Text(name), want.Text(name))
		}
	}
	if configFile != set.Lookup("config-file").Value.String() || len(unknown) > 0 && !slices.Equal(unknown, []string{"--"}) {
		t.Errorf("%q has the file %q and the unknown arguments %q", args, configFile, unknown)
	}
	return true
}

// A command line is read as etcd reads it, and the lines that Omitted proposes for it satisfy Omitted.
func FuzzCommandLine(f *testing.F) {
	for _, seed := range []string{
		"-name=a --data-dir /d", "--debug true", "- -- --- --=", "--config-file", "--feature-gates=,= --feature-gates A",
		"--listen-peer-urls= --initial-cluster=default=http://a:1", "--max-wals=\xff --corrupt-check-time=1d", "--auth-token=jwt,pub-key",
		"--max-wals=010 --snapshot-count 1_000 -quota-backend-bytes=0x100000", "--name --debug --config-file -- --debug=T --",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Split(line, " ")
		checkArgs(t, args)
		s, _, _ := parseArgs(args)
		valid := !s.Check(false).HasErrors()
		s.Paths()
		for _, v := range probed() {
			_, _ = s.Render(version(v), true)
			_, _ = s.Render(version(v), false)
			if lines := s.Omitted(Settings{}, version(v)); valid {
				wanted, diags := decodeAll(t, strings.ReplaceAll(strings.Join(lines, "\n"), ";", `\u003b`))
				if left := s.Omitted(wanted, version(v)); len(diags) > 0 || len(left) > 0 {
					t.Errorf("%q leave %q omitted: %s", lines, left, describe(diags))
				}
			}
		}
	})
}

// Any value of any setting reads back from both forms, and is already in its one spelling.
func FuzzRendering(f *testing.F) {
	for i, name := range Names() {
		f.Add(uint8(i), row(name).exampleText())
	}
	for _, text := range []string{"on", "0123", "~", "a: b #c", `"\`, " a ", "\ufeff\u2028🙂", "${a}", strings.Repeat("a  ", 99)} {
		f.Add(uint8(slices.Index(Names(), "initial_cluster_token")), text)
	}
	names := Names()
	f.Fuzz(func(t *testing.T, index uint8, text string) {
		name := names[int(index)%len(names)]
		s, ok := decodeText(name, text)
		if !ok {
			return
		}
		if again := s.With(name, s.Text(name)); again.Text(name) != s.Text(name) {
			t.Errorf("%s = %q is spelled %q, and then %q", name, text, s.Text(name), again.Text(name))
		}
		for _, v := range probed() {
			// A setting that was translated or left out has a note.
			if r, diags := s.Render(version(v), false); !diags.HasErrors() {
				if back, _, _ := ParseCommand(r.Args, r.SecretEnv); !checkArgs(t, r.Args) || len(r.Notes) == 0 && spell(back) != spell(s) {
					t.Errorf("for %s, %s comes back from %q as %s", v, spell(s), r.Args, spell(back))
				}
			}
			if r, diags := s.Render(version(v), true); !diags.HasErrors() {
				if back, err := ParseFile(r.File); err != nil || len(r.Notes) == 0 && back.Text(name) != s.Text(name) {
					t.Errorf("for %s, %s comes back as %s, %v from\n%s", v, spell(s), spell(back), err, r.File)
				}
			}
		}
	})
}

// etcdFile has a key of each type, declared as in etcd's own configuration.
type etcdFile struct {
	DataDir  string        `json:"data-dir"`
	MaxWALs  int64         `json:"max-wals"`
	Pprof    *bool         `json:"enable-pprof"`
	Interval time.Duration `json:"backend-batch-interval"`
	Outputs  []string      `json:"log-outputs"`
	Peer     struct {
		KeyFile string `json:"key-file"`
	} `json:"peer-transport-security"`
}

// A configuration file is read as etcd reads it.
func FuzzConfigFile(f *testing.F) {
	for text, want := range map[string]string{
		"Data-Dir: /d\nmax-wals: 010":                          "data_dir=/d max_wals=8",
		"base: &b {data-dir: /d, max-wals: 1e1}\n<<: *b":       "data_dir=/d max_wals=10",
		"data-dir: /c\ndata-dir: !!binary L2Q=":                "data_dir=/d",
		"enable-pprof: on\nbackend-batch-interval: 0x10":       "backend_batch_interval=16ns enable_pprof=true",
		"log-outputs: [a, b]\n---\ndata-dir: /second":          "log_outputs=a,b",
		`{"peer-transport-security": {"KEY-FILE": "/k"}}`:      "peer_key_file=/k",
		"data-dir:\npeer-transport-security:\nlog-outputs: []": "",
	} {
		if s, err := ParseFile([]byte(text)); err != nil || spell(s) != want {
			f.Errorf("%q gives %s, %v; want %s", text, spell(s), err, want)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// Embedded as etcd does, which keeps the library from making strings of numbers.
		var file struct{ etcdFile }
		got, err := ParseFile([]byte(text))
		if yaml.Unmarshal([]byte(text), &file) != nil {
			return
		}
		want := Settings{}.With("data_dir", file.DataDir).With("peer_key_file", file.Peer.KeyFile).
			With("log_outputs", strings.Join(file.Outputs, ","))
		if file.MaxWALs != 0 {
			want = want.With("max_wals", strconv.FormatInt(file.MaxWALs, 10))
		}
		if file.Interval > 0 {
			want = want.With("backend_batch_interval", file.Interval.String())
		}
		if file.Pprof != nil {
			want = want.With("enable_pprof", strconv.FormatBool(*file.Pprof))
		}
		// The keys that etcdFile lacks may have the wrong type.
		if err != nil && strings.HasSuffix(err.Error(), "has the wrong type") {
			return
		}
		for _, name := range append(want.Set(), "data_dir", "peer_key_file", "enable_pprof") {
			if err != nil || got.Text(name) != want.Text(name) {
				t.Errorf("%s is %q, %v; etcd reads %q", name, got.Text(name), err, want.Text(name))
			}
		}
	})
}
