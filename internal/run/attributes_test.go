//go:build linux

package run

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/config/schema"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/test/rig"
)

// attributes are HCL expressions by name. An empty one is left out.
type attributes map[string]string

func (a attributes) and(over attributes) attributes {
	all := maps.Clone(a)
	maps.Copy(all, over)
	return all
}

// samples has a value, other than the default, for each attribute that is not one of etcd's settings.
var samples = attributes{
	"on": "host.absent", "retries": "3", "retry_delay": `"5s"`, "ignore_failure": "true", "action": `"delete"`,

	"install_method": `"docker"`, "version": `"` + rig.V36Old + `"`, "source": `"/opt/test/etcd"`, "mirror": `"/opt/test/no-mirror"`,
	"checksum": `"` + strings.Repeat("0", 64) + `"`, "bin_dir": `"/opt/bin"`, "install_dir": `"/srv/etcd-versions"`,

	"service_manager": `"process"`, "node_name": `"other"`, "default_service_name": "true", "run_user": `"nobody"`,
	"service_timeout": `"7s"`, "auto_restart": "false", "config_file": `"/etc/etcd.yml"`, "etcd_bin": `"/opt/test/etcd"`,
	"environment": `{ GOGC = "50" }`, "unit_options": "{ Nice = 5 }", "extra_flags": `["--newer"]`,
	"http_proxy": `"http://127.0.0.1:3128"`, "https_proxy": `"http://127.0.0.1:3128"`, "no_proxy": `"localhost"`,
	"etcdctl_client_cert_file": `"/etc/ssl/etcd/client.crt"`, "etcdctl_client_key_file": `"/etc/ssl/etcd/client.key"`,
	"username": `"reader"`, "password": `"kumquat"`,

	"repo": `"127.0.0.1:5000/other/etcd"`, "tag": `"v` + rig.V36Old + `"`, "container_name": `"other"`, "port": `["12379:2379"]`,
	"network_mode": `"bridge"`, "host_data_path": `"/srv/etcd/host"`, "volumes": `["/opt/test:/opt/test:ro"]`,

	"key": `"/other"`, "value": `"other"`, "value_file": `"value.txt"`, "sensitive": "true", "ttl": "60",
	"host": `"localhost"`, "endpoints": `["http://localhost:32379"]`, "timeout": `"7s"`,
	"cluster": "etcd_cluster.absent", "client_port": "12379", "peer_port": "12380", "listen_address": `"0.0.0.0"`, "confirm": "true",
	"adopt": `"cdf818194e3a8c32"`, "allow_downgrade": "true", "allow_move": "true",
	"scheme": `"https"`, "cacert": `"/etc/ssl/etcd/ca.crt"`, "cert": `"/etc/ssl/etcd/client.crt"`, "client_key": `"/etc/ssl/etcd/client.key"`,
	"command_timeout": "7", "watch_timeout": "7", "etcdctl_bin": `"/usr/bin/etcdctl"`, "architecture": `"arm64"`,
}

// pairs are only valid together, so one of them is tested by changing its value.
var pairs = [][2]string{
	{"username", "password"}, {"etcdctl_client_cert_file", "etcdctl_client_key_file"}, {"cert_file", "key_file"}, {"cert", "client_key"},
	{"client_cert_file", "client_key_file"}, {"peer_cert_file", "peer_key_file"}, {"peer_client_cert_file", "peer_client_key_file"},
}

// displaces names the attribute that cannot stand beside another.
var displaces = map[string]string{"source": "mirror", "etcd_bin": "mirror", "install_method": "mirror", "value_file": "value", "endpoints": "port"}

// needs names the attribute without which another would only be refused.
var needs = map[string]string{
	"listen_client_urls": "advertise_client_urls", "initial_cluster": "initial_advertise_peer_urls", "discovery_srv_name": "discovery_srv",
}

// unplanned attributes steer how apply waits and connects. A plan does not show them, so the decoded resource must.
var unplanned = []string{
	"retries", "retry_delay", "ignore_failure", "service_timeout", "auto_restart", "username", "password",
	"etcdctl_client_cert_file", "etcdctl_client_key_file", "cacert", "cert", "client_key", "command_timeout", "confirm",
	"allow_downgrade", "allow_move",
}

func sample(kind, name string) (string, bool) {
	if kind == "etcd_key" && name == "port" {
		return "32378", true
	}
	if kind == "etcd_cluster" && strings.HasSuffix(name, "client_cert_auth") {
		return "false", true
	}
	if slices.Contains(flags.Names(), name) {
		return string(hclwrite.TokensForValue(flags.Example(name)).Bytes()), true
	}
	value, ok := samples[name]
	return value, ok
}

// walkedKinds are the blocks that a plan can show without a second block or host.
// TestEveryAttributeShowsInThePlan, in package test, walks the others.
func walkedKinds() []lang.BlockType {
	walked := regexp.MustCompile(`^etcd_(installation|service|key$|cluster$)`)
	return slices.DeleteFunc(config.BlockTypes(), func(k lang.BlockType) bool { return !walked.MatchString(k.Name) })
}

func TestEveryAttributeHasASample(t *testing.T) {
	for _, kind := range walkedKinds() {
		for _, name := range kind.Attributes {
			if _, ok := sample(kind.Name, name); !ok {
				t.Errorf("%s of %s has no value in samples", name, kind.Name)
			}
		}
	}
}

func TestNoAttributeIsIgnored(t *testing.T) {
	if !rig.Inside() {
		runInside(t)
		return
	}
	cache := t.TempDir()
	installed := outcomeOf(t, cache, "etcd_installation_binary", attributes{"version": `"` + rig.V36 + `"`, "mirror": os.Getenv("MIRROR")}, Apply())
	if installed.failure != "" {
		t.Fatal(installed.failure)
	}
	turn := 0
	for _, kind := range walkedKinds() {
		bases := variants(kind)
		for _, variant := range slices.Sorted(maps.Keys(bases)) {
			turn++
			share := withShareOfSettings(kind, turn)
			t.Run(kind.Name+"/"+variant, func(t *testing.T) {
				t.Parallel()
				walk(t, cache, share, bases[variant])
			})
		}
	}
}

const allSteps = "ETCDFORM_TEST_ALL_STEPS"

// withShareOfSettings leaves a kind every third of etcd's settings, which all kinds pass on alike. Three turns cover them all.
func withShareOfSettings(kind lang.BlockType, turn int) lang.BlockType {
	if os.Getenv(allSteps) == "1" {
		return kind
	}
	settings := flags.Names()
	kind.Attributes = slices.DeleteFunc(slices.Clone(kind.Attributes), func(name string) bool {
		at := slices.Index(settings, name)
		return at >= 0 && (at+turn)%3 != 0
	})
	return kind
}

// variants returns a valid block of that kind for each manager or install method that it can have.
func variants(kind lang.BlockType) map[string]attributes {
	if kind.Name == "etcd_key" {
		return map[string]attributes{"default": {"value": `"first"`, "port": "32379"}}
	}
	chooser, choices := "", []string{kind.Name[strings.LastIndex(kind.Name, "_")+1:]}
	if slices.Contains(kind.Attributes, "service_manager") {
		chooser, choices = "service_manager", managers()
	} else if slices.Contains(kind.Attributes, "install_method") {
		chooser, choices = "install_method", []string{providers.Binary, providers.Docker}
	}
	all := map[string]attributes{}
	for _, choice := range choices {
		base := attributes{"version": `"` + rig.V36 + `"`}
		if chooser != "" {
			base[chooser] = `"` + choice + `"`
		}
		if choice == providers.Docker {
			base["repo"] = os.Getenv("REPO")
		} else if slices.Contains(kind.Attributes, "mirror") {
			base["mirror"] = os.Getenv("MIRROR")
		}
		all[choice] = base
	}
	return all
}

func walk(t *testing.T, cache string, kind lang.BlockType, base attributes) {
	plan := func(a attributes) outcome { return outcomeOf(t, cache, kind.Name, a, Apply().Preview()) }
	plain := plan(base)
	if again := plan(base); plain.failure != "" || plain != again {
		t.Fatalf("the block to compare with must plan, and the same way twice:\n%+v\n%+v", plain, again)
	}
	var refused []string
	for _, name := range kind.Attributes {
		value, _ := sample(kind.Name, name)
		if value == base[name] || (name == "install_method" && base["service_manager"] == value) {
			value = map[string]string{"service_manager": `"systemd"`, "install_method": `"binary"`}[name]
		}
		before, with := plain, base.and(attributes{displaces[name]: "", name: value})
		if (name == "service_manager" || name == "install_method") && value != `"docker"` {
			with["repo"] = ""
		}
		if name == "install_method" && base[name] == `"docker"` {
			// The host has the base's version both ways, so neither plan would show a step.
			with["version"], with["mirror"] = samples["version"], os.Getenv("MIRROR")
			before = plan(base.and(attributes{"version": samples["version"]}))
		}
		if other := needs[name]; other != "" {
			with[other], _ = sample(kind.Name, other)
			before = plan(with.and(attributes{name: ""}))
		}
		if name == "mirror" {
			// A version that is installed or cached needs no mirror.
			with["version"] = `"` + rig.V35 + `"`
		}
		partner := name
		for _, pair := range pairs {
			if i := slices.Index(pair[:], name); i >= 0 {
				partner = pair[1-i]
				with[pair[1-i]], _ = sample(kind.Name, pair[1-i])
				before = plan(with.and(attributes{name: strings.TrimSuffix(value, `"`) + `.old"`}))
			}
		}
		after := plan(with)
		switch {
		case slices.Contains(unplanned, name) || (kind.Name == "etcd_key" && slices.Contains(ofAConnection, name)):
			if after.decoded == before.decoded {
				t.Errorf("%s = %s is not decoded: %s", name, value, after.failure)
			}
		case after.failure != "":
			refused = append(refused, name)
			if !strings.Contains(after.failure, name) && !strings.Contains(after.failure, partner) && !strings.Contains(after.failure, strings.Trim(value, `"`)) {
				t.Errorf("%s = %s fails without naming either: %s", name, value, after.failure)
			}
		case after.plan == before.plan || name == "mirror":
			t.Errorf("%s = %s is silently ignored", name, value)
		}
	}
	t.Logf("%d of %d attributes are refused: %s", len(refused), len(kind.Attributes), refused)
}

// An outcome is all that can be seen of one block.
type outcome struct{ decoded, plan, failure string }

// digests would make any attribute that is hashed look as if it had an effect.
var digests = regexp.MustCompile(`[0-9a-f]{16,}`)

func outcomeOf(t *testing.T, cache, kind string, a attributes, op Operation) (o outcome) {
	t.Helper()
	c, err := loadBlock(kind, a)
	if invalid := (*config.Error)(nil); errors.As(err, &invalid) {
		return outcome{failure: invalid.Text}
	}
	must(t, err)
	o.decoded = fmt.Sprint(c.Blocks[0].Retries, c.Blocks[0].RetryDelay, c.Blocks[0].IgnoreFailure)
	for _, s := range c.Services {
		o.decoded += fmt.Sprint(s.Spec.Timeout, s.Spec.AutoRestart, s.Spec.Login)
	}
	for _, block := range c.Clusters {
		s := block.Spec.Members[0].Spec
		o.decoded += fmt.Sprint(s.Timeout, s.AutoRestart, s.Login, block.Confirm, block.Spec.AllowDowngrade, s.AllowMove)
	}
	for _, k := range c.Keys {
		o.decoded += fmt.Sprint(k.Spec.Timeout, k.Connection)
	}
	options := Options{CacheDir: cache, RecordDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
	ended, err := Execute(t.Context(), c, options, op)
	if err != nil {
		o.failure = err.Error()
		return o
	}
	o.plan = c.Warnings()
	for _, result := range ended.Result.Outcomes {
		if result.Err != nil {
			o.failure += result.Err.Error()
		}
		for _, step := range result.Steps {
			o.plan += step.Summary + "\n" + step.Diff
		}
		o.plan += fmt.Sprintln(result.Notes)
	}
	o.plan = digests.ReplaceAllString(o.plan, "")
	return o
}

func loadBlock(kind string, a attributes) (*config.Config, error) {
	text := kind + ` "etcd0" {` + "\n"
	for _, name := range slices.Sorted(maps.Keys(a)) {
		if a[name] != "" {
			text += name + " = " + a[name] + "\n"
		}
	}
	if kind == "etcd_cluster" {
		text += `member "etcd0" {}` + "\n"
	}
	files := fstest.MapFS{"main.hcl": {Data: []byte(text + "}\n")}, "value.txt": {Data: []byte("from a file")}}
	return Load(config.Options{FS: files, Paths: []string{"main.hcl"}})
}

func runInside(t *testing.T) {
	lab := rig.NewLab(t, 1, rig.WithDocker)
	h, repo := lab.Hosts[0], lab.Registry().Repo()
	h.Install(filepath.Join(rig.Etcd(t, rig.V36), "etcd"), "/opt/test/etcd")
	for _, name := range flags.Names() {
		value, _ := sample("", name)
		for _, file := range regexp.MustCompile(`/etc/ssl/etcd/[\w.-]+`).FindAllString(value, -1) {
			h.WriteFile(file, []byte(file), 0o644)
			h.WriteFile(file+".old", []byte(file), 0o644)
		}
	}
	h.Sh("docker pull " + repo + ":v" + rig.V36)
	h.Sh(`urls=http://127.0.0.1:32379,http://127.0.0.1:32378
		systemd-run --service-type=notify /opt/test/etcd --data-dir /srv/keys --listen-peer-urls http://127.0.0.1:32380 \
			--listen-client-urls $urls --advertise-client-urls $urls`)
	h.RunInside(t, fmt.Sprintf("MIRROR=%q", lab.Mirror().URL), fmt.Sprintf("REPO=%q", repo), allSteps+"="+os.Getenv(allSteps))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var ofAConnection = []string{"cluster", "host", "port", "scheme", "endpoints", "ca_file", "cert_file", "key_file", "username", "password", "timeout"}

// managers returns the choices of service_manager that name one.
func managers() []string {
	at := slices.IndexFunc(schema.Blocks, func(b *schema.Block) bool { return b.Name == "etcd_service" })
	choices := schema.Blocks[at].Attributes()["service_manager"].Type.Choices
	return slices.DeleteFunc(slices.Clone(choices), func(choice string) bool { return choice == providers.Auto })
}
