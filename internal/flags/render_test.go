package flags

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestRenderFlags(t *testing.T) {
	for _, tc := range []struct {
		version, source, want string
		noted                 bool
	}{
		{"3.7.4", ``, "", false},
		{"3.7.4", `strict_reconfig_check = false; discovery_insecure_transport = false`,
			"--discovery-insecure-transport=false --strict-reconfig-check=false", false},
		{"3.6.0-rc.1", `log_format = "console"`, "--log-format=console", false},
		{"3.2.21", `auto_compaction_retention = "2h"`, "--auto-compaction-retention=2", true},
		{"3.2.21", `auto_compaction_retention = 2; auto_compaction_mode = "periodic"`, "--auto-compaction-retention=2", true},
		{"3.3.15", `auto_compaction_retention = "90m"`, "--auto-compaction-retention=1h30m", false},
		{"3.5.15", `peer_cert_allowed_cn = ["a", "b"]`, "--peer-cert-allowed-cn=a,b", false},
		{"3.6.17", `discovery = "http://d.test"; discovery_proxy = "http://p:1"`,
			"--discovery-proxy=http://p:1 --discovery=http://d.test", false},
		{"3.5.36", `discovery_fallback = "exit"`, "--discovery-fallback=exit", false},
		{"3.6.17", `discovery_fallback = "exit"`, "", true},
		{"3.6.17", `enable_v2 = false`, "", true},
		{"3.6.17", `proxy = "off"`, "", true},
		{"3.7.4", `experimental_peer_skip_client_san_verification = true`, "--peer-skip-client-san-verification=true", true},
		{"3.2.28", `peer_skip_client_san_verification = true`, "--experimental-peer-skip-client-san-verification=true", true},
		{"3.4.23", `debug = true`, "--debug=true", false},
		{"3.5.36", `debug = true`, "--log-level=debug", true},
		{"3.5.36", `debug = false`, "", true},
		{"3.3.15", `log_level = "debug"`, "--debug=true", true},
		{"3.5.36", `log_format = "json"`, "", true},
		{"3.4.23", `log_format = "json"; log_outputs = "/log"`, "--log-outputs=/log --logger=zap", true},
		{"3.5.36", `log_output = "stdout"`, "--log-outputs=stdout", true},
		{"3.3.15", `log_outputs = ["stdout"]`, "--log-output=stdout", true},
		{"3.4.23", `ca_file = "/ca"`, "--client-cert-auth=true --trusted-ca-file=/ca", true},
		{"3.7.4", `peer_ca_file = "/ca"`, "--peer-client-cert-auth=true --peer-trusted-ca-file=/ca", true},
		{"3.3.15", `feature_gates = {InitialCorruptCheck = true}`, "--experimental-initial-corrupt-check=true", true},
		{"3.6.17", `experimental_initial_corrupt_check = true`, "--experimental-initial-corrupt-check=true", false},
		{"3.7.4", `experimental_initial_corrupt_check = true`, "--feature-gates=InitialCorruptCheck=true", true},
		{"3.6.17", `experimental_enable_lease_checkpoint = true; feature_gates = "LeaseCheckpointPersist=true"`,
			"--feature-gates=LeaseCheckpoint=true,LeaseCheckpointPersist=true", true},
		{"3.5.32", `v2_deprecation = "write-only-skip-check"`, "--v2-deprecation=write-only-skip-check", false},
		{"3.3.15", `cors = "http://a.test"; advertise_client_urls = "http://:1"`,
			"--advertise-client-urls=http://:1 --cors=http://a.test", false},
	} {
		t.Run(tc.version+" "+tc.source, func(t *testing.T) {
			got, diags := settings(t, tc.source).Render(version(tc.version), false)
			expectOne(t, diags, "")
			if strings.Join(got.Args, " ") != tc.want || len(got.Notes) > 0 != tc.noted {
				t.Errorf("got %q with notes %q, want %q", got.Args, got.Notes, tc.want)
			}
		})
	}
}

func TestRenderDiagnostics(t *testing.T) {
	const flags, file = false, true
	for _, tc := range []struct {
		version      string
		asFile       bool
		source, want string
	}{
		{"3.1.20", flags, ``, "error at the block…3.2 and later"},
		{"3.7.99", flags, ``, ""},
		{"3.8.0", flags, `feature_gates = "Unheard=true"`, "warning at the block…3.7"},
		{"4.0.0", flags, `log_format = "json"`, "warning at the block"},
		{"3.6.0", flags, `max_snapshots = 3`, "warning at max_snapshots"},
		{"3.2.21", flags, `auto_compaction_retention = "90m"`, "error at auto_compaction_retention…whole hours"},
		{"3.2.21", flags, `listen_metrics_urls = "http://127.0.0.1:1"`, "error at listen_metrics_urls…3.3 and later"},
		{"3.2.21", flags, `peer_cert_allowed_cn = "a"`, "error at peer_cert_allowed_cn…3.3 and later"},
		{"3.5.14", flags, `peer_cert_allowed_cn = "a,b"`, "error at peer_cert_allowed_cn…3.5.15"},
		{"3.7.4", flags, `discovery = "http://d.test"`, "error at discovery…3.2 to 3.6. Use discovery_endpoints"},
		{"3.7.4", file, `discovery = "http://d.test"`, "error at discovery…3.2 to 3.6"},
		{"3.6.17", file, `discovery_fallback = "proxy"`, "error at discovery_fallback"},
		{"3.5.36", flags, `discovery_insecure_transport = true`, "error at discovery_insecure_transport…3.6 and later"},
		{"3.6.17", flags, `enable_v2 = true`, "error at enable_v2…3.2 to 3.5"},
		{"3.6.17", flags, `proxy = "on"`, "error at proxy…grpc-proxy"},
		{"3.6.17", flags, `proxy_failure_wait = 5000`, "error at proxy_failure_wait"},
		{"3.3.15", flags, `peer_skip_client_san_verification = true`,
			"error at peer_skip_client_san_verification…3.2.28 and later 3.2, 3.3.16 to 3.6"},
		{"3.5.36", flags, `log_package_levels = "a=DEBUG"`, "error at log_package_levels…Use log_level"},
		{"3.5.36", flags, `log_format = "console"`, "error at log_format…3.6 and later"},
		{"3.3.15", flags, `log_format = "json"`, "error at log_format"},
		{"3.4.23", flags, `log_format = "json"; logger = "capnslog"`, "error at log_format"},
		{"3.4.23", flags, `log_outputs = "stdout,stderr"`, "error at log_outputs…zap"},
		{"3.3.15", flags, `log_outputs = "/log"`, "error at log_outputs"},
		{"3.5.36", flags, `logger = "capnslog"`, "error at logger"},
		{"3.5.36", flags, `ca_file = "/ca"; client_cert_auth = false`, "error at ca_file"},
		{"3.5.36", flags, `feature_gates = "SetMemberLocalAddr=true"`, "error at feature_gates…3.6 and later"},
		{"3.6.17", flags, `feature_gates = "PriorityRequest=true"`, "error at feature_gates…3.7 and later"},
		{"3.7.4", flags, `feature_gates = "Unheard=true"`, "error at feature_gates: Unknown"},
		{"3.4.23", flags, `advertise_client_urls = "http://:1"`, "error at advertise_client_urls"},
		{"3.4.23", flags, `listen_client_urls = "unix:///run/e"`, "error at listen_client_urls"},
		{"3.4.23", file, `cors = "http://a.test"`, "error at cors"},
		{"3.4.23", flags, `cors = "*,http://a.test:80"`, "error at cors"},
		{"3.6.17", flags, `v2_deprecation = "not-yet"`, "error at v2_deprecation"},
		{"3.6.17", flags, `v2_deprecation = "write-only-drop-data"`, "error at v2_deprecation"},
		{"3.6.12", flags, `v2_deprecation = "write-only-skip-check"`, "error at v2_deprecation…3.6.13"},
		{"3.7.4", flags, `v2_deprecation = "write-only-skip-check"`, "warning at v2_deprecation"},

		{"3.5.13", file, `peer_cert_allowed_cn = "a"`, "error at peer_cert_allowed_cn…3.5.14 and later. Remove config_file"},
		{"3.4.23", file, `client_cert_allowed_hostname = "a"`, "error at client_cert_allowed_hostname…3.5.14"},
		{"3.5.36", file, `peer_skip_client_san_verification = true`, "error at peer_skip_client_san_verification…Remove config_file"},
		{"3.5.36", file, `experimental_peer_skip_client_san_verification = true`, "error at experimental_peer…3.6 and later"},
		{"3.2.21", file, `log_output = "stdout"`, "error at log_output…3.3"},
		{"3.5.9", file, `socket_reuse_port = true`, "error at socket_reuse_port…3.5.10"},
		{"3.2.5", file, `enable_pprof = true`, "error at enable_pprof…3.2.6"},
		{"3.5.0", file, `self_signed_cert_validity = 2`, "error at self_signed_cert_validity…3.5.1"},
		{"3.7.4", file, `client_crl_file = "/crl"`, "error at client_crl_file…No version"},
		{"3.7.4", file, `raft_read_timeout = "9s"`, "error at raft_read_timeout…No version"},
	} {
		t.Run(tc.version+" "+tc.source, func(t *testing.T) {
			_, diags := settings(t, tc.source).Render(version(tc.version), tc.asFile)
			expectOne(t, diags, tc.want)
		})
	}
}

func TestRenderFile(t *testing.T) {
	for _, tc := range []struct{ version, source, want string }{
		{"3.7.4", ``, `{}`},
		{"3.7.4", `grpc_keepalive_timeout = "5s"; heartbeat_interval = "50ms"`,
			`grpc-keepalive-timeout: 5000000000 # 5s|heartbeat-interval: 50`},
		{"3.5.36", `proxy = "off"; cors = "*"; initial_cluster_token = "0123"`, `cors: "*"|initial-cluster-token: "0123"|proxy: "off"`},
		{"3.7.4", `host_whitelist = ["a", "b"]; log_outputs = "stdout,stderr"`,
			`host-whitelist: "a,b"|log-outputs:|  - "stdout"|  - "stderr"`},
		{"3.3.15", `log_outputs = "stdout"`, `log-output: "stdout"`},
		{"3.4.23", `log_output = "stdout"`, `enable-grpc-gateway: true|log-outputs:|  - "stdout"`},
		{"3.4.23", `enable_grpc_gateway = false`, `enable-grpc-gateway: false`},
		{"3.2.21", `auto_compaction_retention = "2h"`, `auto-compaction-retention: 2`},
		{"3.3.15", `auto_compaction_retention = 1`, `auto-compaction-mode: "periodic"|auto-compaction-retention: "1"`},
		{"3.5.36", `debug = true`, `log-level: "debug"`},
		{"3.6.17", `feature_gates = {InitialCorruptCheck = true}`, `feature-gates: "InitialCorruptCheck=true"`},
		{"3.5.36", `feature_gates = {InitialCorruptCheck = true}`, `experimental-initial-corrupt-check: true`},
		{"3.6.17", `discovery_token = "t"; discovery_endpoints = "d:1"`,
			`discovery-config:|  client:|    endpoints:|      - "d:1"|  token: "t"`},
		{"3.5.14", `peer_cert_allowed_cn = "a"`, `peer-transport-security:|  allowed-cn: "a"`},
		{"3.5.15", `peer_cert_allowed_cn = "a"`, `peer-transport-security:|  allowed-cn:|    - "a"`},
		{"3.7.4", `experimental_peer_skip_client_san_verification = true`, `peer-transport-security:|  skip-client-san-verification: true`},
		{"3.5.36", `snapshot_catchup_entries = 9`, `experimental-snapshot-catch-up-entries: 9`},
		{"3.5.10", `socket_reuse_port = true`, `socket-options:|  reuse-port: true`},
		{"3.5.36", `enable_distributed_tracing = true`, `experimental-distributed-tracing-address: "localhost:4317"|` +
			`experimental-distributed-tracing-service-name: "etcd"|experimental-enable-distributed-tracing: true`},
	} {
		t.Run(tc.version+" "+tc.source, func(t *testing.T) {
			got, diags := settings(t, tc.source).Render(version(tc.version), true)
			expectOne(t, diags, "")
			if diff := cmp.Diff(strings.ReplaceAll(tc.want, "|", "\n")+"\n", string(got.File)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestSecretsStayOutOfArgumentsAndDiffs(t *testing.T) {
	s := settings(t, `discovery_password = "hunter2"; discovery_proxy = "http://me:hunter2@p:1"`)
	flags, _ := s.Render(version("3.6.17"), false)
	want := Rendering{SecretEnv: []string{"ETCD_DISCOVERY_PASSWORD=hunter2", "ETCD_DISCOVERY_PROXY=http://me:hunter2@p:1"}}
	if diff := cmp.Diff(want, flags); diff != "" {
		t.Error(diff)
	}
	file, _ := s.Render(version("3.6.17"), true)
	omitted := strings.Join(s.Omitted(Settings{}, version("3.6.17")), "\n")
	if strings.Contains(omitted, "hunter2") || strings.Count(omitted, "(sensitive)") != 2 {
		t.Errorf("not redacted:\n%s", omitted)
	}
	if strings.Count(string(file.File), "hunter2") != 2 {
		t.Errorf("the file lacks a secret:\n%s", file.File)
	}
}
