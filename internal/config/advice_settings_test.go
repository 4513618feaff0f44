package config

import (
	"slices"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
)

func TestAdviceOnSettings(t *testing.T) {
	const (
		peer = `initial_advertise_peer_urls = "http://192.0.2.1:2380"; `
		tls  = `etcd_service "a" { cert_file = "/a.crt"; key_file = "/a.key"; … }`
		old  = `cipher_suites = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"; `
	)
	followMistakes(t, []mistake{
		{advice.Words(", and both are set. Keep only"), inService, `log_output = "stdout"; log_outputs = "stderr"`, either(`log_outputs = "stderr"`)},
		{advice.Words("overlap. Give each a port of its own"), `etcd_service "a" { listen_metrics_urls = "http://localhost:…" }`, "2379", either("2381")},
		{advice.Words("Use an address of the host"), `etcd_service "a" { advertise_client_urls = "http://…:2379" }`, "0.0.0.0", either("192.0.2.1")},
		{advice.Words(`Give a number, or use the mode "periodic"`), inService, `auto_compaction_mode = "revision"; auto_compaction_retention = "1h"`,
			either(`auto_compaction_mode = "revision"; auto_compaction_retention = 1000`, `auto_compaction_mode = "periodic"; auto_compaction_retention = "1h"`)},
		{advice.Words(`Write "stderr" instead`), `etcd_service "a" { log_outputs = ["…", "/var/log/etcd.log"] }`, "default", either("stderr")},
		{advice.Words("each say how to find the cluster. Keep one"), inService, `discovery_srv = "example.test"; initial_cluster = "a=http://localhost:2380"`,
			either(`discovery_srv = "example.test"`, `initial_cluster = "a=http://localhost:2380"`)},
		{advice.Words("Add it, or set node_name"), inService, `initial_cluster = "b=http://localhost:2380"`,
			either(`initial_cluster = "a=http://localhost:2380,b=http://localhost:3380"`, `initial_cluster = "b=http://localhost:2380"; node_name = "b"`)},
		{advice.Words(`", or another node_name`), `etcd_service "default" { ` + peer + `… }`, "",
			either(`initial_cluster = "default=http://192.0.2.1:2380"`, `node_name = "a"`)},
		{advice.Words("Remove cipher_suites, or lower tls_min_version"), inService, old + `tls_min_version = "TLS1.3"`,
			either(`tls_min_version = "TLS1.3"`, old+`tls_min_version = "TLS1.2"`)},
		{advice.Words("neither encrypted nor authenticated. Use https://"), tls, "",
			either(`listen_client_urls = "https://localhost:2379"; advertise_client_urls = "https://localhost:2379"`)},
		{advice.Words("Use initial_cluster, initial_cluster_state or initial_cluster_token"), inService, `initial = "new"`,
			either(`initial_cluster = "a=http://localhost:2380"`, `initial_cluster_state = "new"`, `initial_cluster_token = "new"`)},
		{advice.Words("leave it out for etcd's default"), inService, `log_level = ""`, either("")},
		{advice.Words("Keep the gate"), `etcd_service "a" { feature_gates = "InitialCorruptCheck=true"; … }`, "experimental_initial_corrupt_check = true", either("")},
	})
}

func TestAdviceOnVersions(t *testing.T) {
	on := func(version string) string { return `etcd_service "a" { version = "` + version + `"; … }` }
	v33, v35, v36, v37 := on("3.3.27"), on("3.5.21"), on("3.6.17"), on("3.7.4")
	const (
		v2     = `discovery = "https://discovery.example.test/blue"`
		v3     = `discovery_endpoints = "https://discovery.example.test:2379"; discovery_token = "blue"`
		srv    = `discovery_srv = "example.test"`
		static = `initial_cluster = "a=http://localhost:2380"`
	)
	followMistakes(t, []mistake{
		{advice.Words(`Use "zap", or remove logger`), v36, `logger = "capnslog"`, either(`logger = "zap"`, "")},
		{advice.Words(`Use "exit", or remove discovery_fallback`), v36, `discovery_fallback = "proxy"`, either(`discovery_fallback = "exit"`, "")},
		{advice.Words(`. Use "write-only".`), v35, `v2_deprecation = "write-only-skip-check"`, either(`v2_deprecation = "write-only"`)},
		{advice.Words("accepts this value and overrides it. Remove"), v37, `v2_deprecation = "write-only-skip-check"`, either("")},
		{advice.Words(`later versions accept it and run with "write-only". Remove`), v36, `v2_deprecation = "gone"`, either("")},
		{advice.Words("Use discovery_endpoints and discovery_token, discovery_srv, or initial_cluster"), v37, v2, either(v3, srv, static)},
		{advice.Words("Use discovery, discovery_srv or initial_cluster"), v35, v3, either(v2, srv, static)},
		{advice.Words("Move clients to the v3 API, then remove this setting"), v36, "enable_v2 = true", either("")},
		{advice.Words("Use debug or log_package_levels"), v33, `log_level = "warn"`, either("debug = true", `log_package_levels = "etcdserver=WARNING"`)},
		{advice.Words("requires certificates, but"),
			`etcd_service "a" { version = "3.6.17"; auto_tls = true; client_cert_auth = false; … = "/ca.crt"; ` +
				`listen_client_urls = "https://localhost:2379"; advertise_client_urls = "https://localhost:2379" }`, "ca_file", either("trusted_ca_file")},
		{advice.Words(". Remove it, or run one of those versions"), inService, `version = "3.3.27"; feature_gates = "InitialCorruptCheck=true,LeaseCheckpoint=true"`,
			either(`version = "3.3.27"`, `version = "3.6.17"; feature_gates = "InitialCorruptCheck=true,LeaseCheckpoint=true"`)},
		{advice.Words("Remove the setting, or run one of those versions"), inService, `version = "3.3.27"; max_learners = 2`,
			either(`version = "3.3.27"`, `version = "3.6.17"; max_learners = 2`)},
		{advice.Words("Read /metrics from a client URL"), on("3.2.32"), `listen_metrics_urls = "http://127.0.0.1:2381"`, either("")},
		{"Use log_level.", v36, `log_package_levels = "etcdserver=WARNING"`, either(`log_level = "warn"`)},
		{"Remove config_file, and the settings are passed as flags", v35, `config_file = "/etc/etcd.yml"; raft_read_timeout = "10s"`,
			either(`raft_read_timeout = "10s"`)},
		{advice.Words("Set config_file to keep it out"), `etcd_service "a" { version = "3.6.17"; ` + v3 + `; discovery_user = "u"; discovery_password = "quince"; … }`,
			"", either(`config_file = "/etc/etcd.yml"`)},
	})
}

// The warning stays for as long as etcd is newer.
func TestAdviceOnANewerEtcd(t *testing.T) {
	const service = `etcd_service "a" { version = "3.99.0"; `
	advice.Words("Pass newer flags in extra_flags").In(t, complaints(inMemory(service+"}")))
	c, err := Load(inMemory(service+`extra_flags = ["--newer=1"] }`), byAddress)
	noError(t, err)
	if got := c.Services[0].Spec.ExtraFlags; !slices.Equal(got, []string{"--newer=1"}) {
		t.Errorf("etcd would get %q", got)
	}
}
