package test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// cookbookFlags is what the Chef cookbook sous-chefs/etcd renders for a recipe that sets only the client URLs.
const cookbookFlags = "-name=default -advertise-client-urls=http://127.0.0.1:2379 -data-dir=default.etcd " +
	"-listen-client-urls=http://127.0.0.1:2379 -enable-v2=true -auto-compaction-retention=0 -metrics=basic -auth-token=simple"

// cookbookURLs is that recipe's properties.
const cookbookURLs = `advertise_client_urls = "http://127.0.0.1:2379"
  listen_client_urls = "http://127.0.0.1:2379"`

// cookbookFile is its config_file, which has a blank key for an unset property.
const cookbookFile = `name: default
data-dir: default.etcd
wal-dir:
snapshot-count:
heartbeat-interval:
election-timeout:
quota-backend-bytes: 123456789
listen-peer-urls:
listen-client-urls: http://127.0.0.1:2379
advertise-client-urls: http://127.0.0.1:2379
initial-cluster:
discovery:
strict-reconfig-check: false
enable-v2: true
enable-pprof: false
client-transport-security:
  cert-file:
  key-file:
  client-cert-auth: false
  auto-tls: false
peer-transport-security:
  cert-file:
  key-file:
  client-cert-auth: false
  auto-tls: false
debug: false
force-new-cluster: false
auto-compaction-retention: "0"
metrics: basic
auth-token: simple
`

func cookbookMember(h *rig.Host) members {
	return members{{"default", "127.0.0.1", 2379, 2380, h}}
}

// runCookbook leaves the host as the cookbook does.
func runCookbook(t *testing.T, h *rig.Host, args string) {
	t.Helper()
	h.Install(rig.Etcd(t, rig.V35)+"/etcd", "/usr/bin/etcd")
	h.WriteFile("/etc/systemd/system/etcd-default.service", []byte(`[Unit]
Description=etcd key-value store
Documentation=https://github.com/etcd-io/etcd
After=network.target

[Service]
Type=notify
User=etcd
ExecStart=/usr/bin/etcd `+args+`
Restart=always
RestartSec=10s
LimitNOFILE=1048576
LimitNPROC=1048576

[Install]
WantedBy=multi-user.target
`), 0o644)
	h.Sh(`useradd --system etcd; install -d -o etcd -m 700 /default.etcd
		systemctl daemon-reload; systemctl enable --now etcd-default.service`)
}

// linesToAdd checks that a takeover is refused, and returns the attributes that the refusal prints.
func linesToAdd(o *operator) []string {
	o.t.Helper()
	var lines []string
	o.leavesAlone(func() {
		r := o.run("apply").exits(1).advises(advice.Words("To take it over, add these lines"))
		_, rest, _ := strings.Cut(r.stdout+r.stderr, "add these lines")
		rest, _, _ = strings.Cut(rest, "add these lines")
		for _, match := range regexp.MustCompile(`(?m)^ +(\w+ = .+)$`).FindAllStringSubmatch(rest, -1) {
			lines = append(lines, match[1])
		}
	})
	return lines
}

func TestTakeoverFromTheCookbook(t *testing.T) {
	t.Parallel()
	const file = "/etc/etcd/etcd.conf.yml"
	for _, form := range []struct {
		name, args, attribute string
		omitted               []string
	}{
		{"flags", cookbookFlags, "", []string{"enable_v2 = true"}},
		{"file", "--config-file " + file, set("config_file", file),
			[]string{"enable_v2 = true", "quota_backend_bytes = 123456789", "strict_reconfig_check = false"}},
	} {
		t.Run(form.name, func(t *testing.T) {
			t.Parallel()
			lab := rig.NewLab(t, 1)
			h := lab.Hosts[0]
			h.WriteFile(file, []byte(cookbookFile), 0o644)
			runCookbook(t, h, form.args)
			ms, o := cookbookMember(h), onHost(t, h, "root")
			intact := ms.remember(t)
			recipe := func(lines ...string) string {
				return block("etcd_service", "default", append(lines, cookbookURLs, form.attribute)...)
			}

			lines := linesToAdd(o.configure(recipe("ignore_failure = true")))
			equal(t, "lines to add", slices.Sorted(slices.Values(lines)), form.omitted)

			o.configure(recipe(lines...)).apply().changed(ms[0].address())
			intact(t)
			ms.run(t, rig.V35)
			equal(t, "data", h.Sh("find /default.etcd /var/lib -name db -path '*/member/*'"), "/default.etcd/member/snap/db")
			h.Sh(`python3 -c 'import urllib.request as r; r.urlopen("http://127.0.0.1:2379/v2/keys")'`)
			o.converged()

			h.Boot()
			intact(t)
			o.converged()

			// The cookbook's own download gives way to one of the same version.
			o.configure(recipe(append(lines, fromMirror(lab.Mirror(), rig.V35))...)).apply().exits(0)
			intact(t)
			o.converged()
		})
	}
}
