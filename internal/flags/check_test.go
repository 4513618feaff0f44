package flags

import "testing"

func TestCheck(t *testing.T) {
	const (
		client    = `advertise_client_urls = "http://a.test:1"; `
		peer      = `initial_advertise_peer_urls = "http://10.0.0.1:2380"; `
		peerHTTPS = `listen_peer_urls = "https://127.0.0.1:2380"; `
	)
	for _, tc := range []struct{ source, want string }{
		{``, ""},
		{`listen_client_urls = "http://127.0.0.1:1"`, "error at listen_client_urls: Missing advertise_client_urls"},
		{`listen_client_urls = "http://127.0.0.1:1"; proxy = "on"; initial_cluster = "x=http://x:1"`, ""},
		{client + `listen_client_urls = "http://127.0.0.1:2380"`, "error at listen_client_urls: Two listeners"},
		{`listen_metrics_urls = "http://0.0.0.0:2379"`, "error at listen_metrics_urls: Two listeners"},
		{`listen_client_http_urls = "http://localhost:2379"`, "error at listen_client_http_urls: Two listeners"},
		{`listen_metrics_urls = "http://127.0.0.2:2379"`, ""},
		{`advertise_client_urls = "http://0.0.0.0:2379"`, "warning at advertise_client_urls"},
		{`initial_advertise_peer_urls = "http://[::]:2380"`, "warning at initial_advertise_peer_urls"},

		{`heartbeat_interval = 200`, ""},
		{`heartbeat_interval = 201`, "error at heartbeat_interval…1000 ms"},
		{`election_timeout = 499`, "error at election_timeout"},

		{peer, ""},
		{peer + `initial_cluster = "a=http://10.0.0.1:2380"`, ""},
		{peer + `initial_cluster = "b=http://10.0.0.1:2380"`, "error at initial_cluster: Member missing"},
		{peer + `initial_cluster = "a=http://10.0.0.2:2380"`, "error at initial_cluster: Peer URLs differ"},
		{peer + `initial_cluster = "a=https://a.test:2380"`, "error at initial_cluster: Peer URLs differ"},
		{peer + `initial_cluster = "a=http://10.0.0.1:2380,a=http://10.0.0.1:7001"`, "error at initial_cluster: Peer URLs differ"},
		{peer + `initial_cluster = "a=http://a.test:2380"`, "warning at initial_cluster: Peer URLs differ"},
		{`initial_cluster = "a=http://127.0.0.1:2380"`, ""},
		{`initial_cluster = "a=http://10.0.0.1:2380"; listen_peer_urls = "http://0.0.0.0:2380"`, ""},
		{`initial_cluster_state = "existing"`, "error at initial_cluster_state: No cluster to join"},
		{`initial_cluster_state = "existing"; initial_cluster = "a=http://localhost:2380"`, "error at initial_cluster_state"},
		{`initial_cluster_state = "existing"; initial_cluster = "a=http://localhost:2380,b=http://b:1"`, ""},
		{`initial_cluster = "a=http://localhost:2380"; discovery_srv = "test"`, "error at discovery_srv: Conflicting"},
		{`discovery = "http://d.test"; discovery_endpoints = "d:1"; discovery_token = "t"`, "error at discovery: Conflicting"},
		{`discovery_token = "t"`, "error at discovery_token: Missing discovery_endpoints"},
		{`discovery_endpoints = "d:1"`, "error at discovery_endpoints: Missing discovery_token"},
		{`discovery_srv_name = "x"`, "error at discovery_srv_name"},

		{peerHTTPS, "error at listen_peer_urls: TLS listener without"},
		{peerHTTPS + `peer_cert_file = "/c"`, "error at listen_peer_urls…peer_key_file"},
		{peerHTTPS + `peer_auto_tls = true`, ""},
		{client + `listen_client_urls = "https://127.0.0.1:1"`, "error at listen_client_urls: TLS listener without"},
		{`listen_metrics_urls = "https://127.0.0.1:1"`, "error at listen_metrics_urls: TLS listener without"},
		{peerHTTPS + `peer_auto_tls = true; peer_cert_allowed_cn = "a"; peer_cert_allowed_hostname = "a"`,
			"error at peer_cert_allowed_hostname"},
		{`client_cert_file = "/c"`, "error at client_cert_file: Missing client_key_file"},
		{`cert_file = "/c"; key_file = "/k"`, "warning at cert_file: Certificates on a plain-text listener"},
		{`peer_client_cert_auth = true`, "warning at peer_client_cert_auth"},
		{`peer_client_cert_auth = false`, ""},
		{`tls_min_version = "TLS1.3"; cipher_suites = "TLS_AES_128_GCM_SHA256"`, "error at cipher_suites"},
		{`tls_min_version = "TLS1.3"; tls_max_version = "TLS1.2"`, "error at tls_max_version"},

		{`log_outputs = "default,stderr"`, "error at log_outputs"},
		{`enable_log_rotation = true`, "error at enable_log_rotation"},
		{`enable_log_rotation = true; log_outputs = "/a,/b"`, "error at enable_log_rotation"},
		{`enable_log_rotation = true; log_outputs = "/a,stderr"`, ""},
		{`log_outputs = "etcd.log"`, "error at log_outputs: Relative path"},
		{`wal_dir = "wal"`, "error at wal_dir: Relative path"},
		{`data_dir = "data"`, ""},

		{`experimental_enable_lease_checkpoint_persist = true`, "error at experimental_enable_lease_checkpoint_persist"},
		{`feature_gates = "LeaseCheckpointPersist=true"`, "error at feature_gates"},
		{`feature_gates = "LeaseCheckpointPersist=true"; experimental_enable_lease_checkpoint = true`, ""},
		{`feature_gates = "InitialCorruptCheck=true"; experimental_initial_corrupt_check = true`,
			"error at experimental_initial_corrupt_check"},
		{`memory_mlock = true; experimental_memory_mlock = true`, "error at experimental_memory_mlock: Conflicting"},
		{`debug = true; log_level = "warn"`, "error at debug: Conflicting"},
		{`debug = false; log_level = "warn"`, ""},
		{`enable_v2 = true; v2_deprecation = "write-only"`, "error at enable_v2"},
		{`auto_compaction_mode = "revision"; auto_compaction_retention = "1h"`, "error at auto_compaction_retention"},
		{`auto_compaction_mode = "revision"; auto_compaction_retention = 1000`, ""},
	} {
		t.Run(tc.source, func(t *testing.T) {
			expectOne(t, settings(t, tc.source).With("name", "a").Check(false), tc.want)
		})
	}
}

func TestCheckDerivedSettings(t *testing.T) {
	peer := settings(t, `initial_advertise_peer_urls = "http://10.0.0.1:2380"`)
	expectOne(t, peer.Check(false), "error at initial_advertise_peer_urls: Missing initial_cluster")
	expectOne(t, peer.With("name", "default").Check(false), `error at initial_advertise_peer_urls…"default=http://10.0.0.1:2380"`)
	expectOne(t, peer.With("name", "a,b").Check(false), "error at the block: Invalid member name")
	expectOne(t, Settings{}.With("listen_peer_urls", "http://a.test:1").Check(false), "error at the block…no IP address")
}
