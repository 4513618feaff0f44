package flags

import (
	"math"
	"time"
)

// Sections of the configuration file.
const (
	clientTLS       = "client-transport-security."
	peerTLS         = "peer-transport-security."
	discoveryClient = "discovery-config.client."
)

const (
	useV3Discovery = "Use discovery_endpoints and discovery_token, discovery_srv, or initial_cluster."
	useV2Discovery = "Use discovery, discovery_srv or initial_cluster."
	useGRPCProxy   = "Run `etcd grpc-proxy` or `etcd gateway` instead of the v2 proxy."
	useV3API       = "Move clients to the v3 API, then remove this setting."
)

// allowedLists is the first release in which the allowed CN and hostname
// settings are lists. The one before it is the first to have keys for them.
const allowedLists = v35 + 15

// table has a row for each flag of etcd, and is never written to. After changing it, describe a new
// flag in descriptions_test.go, and run "go test ./internal/flags -update" for the reference page.
var table = []setting{
	// The member.
	{name: "name", def: "default", example: "etcd0"},
	{name: "data_dir", kind: kindDirectory, example: "/srv/etcd/data"},
	{name: "wal_dir", kind: kindDirectory, example: "/srv/etcd/wal"},
	{name: "listen_client_urls", kind: kindListen, def: "http://localhost:2379", example: "http://127.0.0.1:12379"},
	{name: "listen_client_http_urls", kind: kindListen, in: since(v34+25, v35+8), example: "http://127.0.0.1:12382"},
	{name: "listen_peer_urls", kind: kindListen, def: "http://localhost:2380", example: "http://127.0.0.1:12380"},
	{name: "advertise_client_urls", kind: kindURLs, def: "http://localhost:2379", example: "http://127.0.0.1:12379"},
	{name: "initial_advertise_peer_urls", kind: kindURLs, def: "http://localhost:2380", example: "http://127.0.0.1:12380"},
	{name: "socket_reuse_address", kind: kindBool, in: since(v35), key: "socket-options.reuse-address", keyIn: since(v35 + 10)},
	{name: "socket_reuse_port", kind: kindBool, in: since(v35), key: "socket-options.reuse-port", keyIn: since(v35 + 10)},
	{name: "memory_mlock", kind: kindBool, in: since(v36)},

	// The cluster.
	{name: "initial_cluster", kind: kindCluster, example: "etcd0=http://127.0.0.1:12380"},
	{name: "initial_cluster_state", def: "new", oneOf: []string{"new", "existing"}, example: "existing"},
	{name: "initial_cluster_token", def: "etcd-cluster", example: "blue"},
	{name: "initial", kind: kindRefused, example: "new", instead: "Use initial_cluster, initial_cluster_state or initial_cluster_token."},
	{name: "force_new_cluster", kind: kindBool},
	{name: "strict_reconfig_check", kind: kindBool, def: "true"},
	{name: "max_learners", kind: kindNumber, in: since(v36), def: "1", example: "2"},
	{name: "heartbeat_interval", kind: kindNumber, unit: time.Millisecond, least: 1, most: 10000, def: "100", example: "50"},
	{name: "election_timeout", kind: kindNumber, unit: time.Millisecond, least: 5, most: 50000, def: "1000", example: "2000"},
	{name: "initial_election_tick_advance", kind: kindBool, in: since(v32+19, v33+4), def: "true"},
	{name: "pre_vote", kind: kindBool, in: since(v34), then: amendment{v35, "true"}, idle: "false"},
	{name: "raft_read_timeout", kind: kindDuration, in: since(v35), least: int64(5 * time.Second), def: "5s", key: noKey, example: "10s"},
	{name: "raft_write_timeout", kind: kindDuration, in: since(v35), least: int64(5 * time.Second), def: "5s", key: noKey, example: "10s"},
	{name: "downgrade_check_time", kind: kindDuration, in: since(v36), def: "5s", example: "10s"},
	{name: "next_cluster_version_compatible", kind: kindBool, in: since(v34 + 31).before(v35), idle: "false"},
	{name: "feature_gates", kind: kindGates, in: since(v36), example: "InitialCorruptCheck=true"},

	// Discovery.
	{name: "discovery_srv", example: "etcd.example.com"},
	{name: "discovery_srv_name", in: since(v34), example: "blue"},
	{name: "discovery", in: before(v37), instead: useV3Discovery, example: "https://discovery.example.com/blue"},
	{name: "discovery_proxy", in: before(v37), instead: useV3Discovery, example: "http://proxy.example.com:3128"},
	{name: "discovery_fallback", def: "proxy", then: amendment{v36, "exit"}, oneOf: []string{"exit", "proxy"}, example: "exit"},
	{name: "discovery_endpoints", kind: kindList, in: since(v36), key: discoveryClient + "endpoints", instead: useV2Discovery,
		example: "https://discovery.example.com:2379"},
	{name: "discovery_token", in: since(v36), key: "discovery-config.token", instead: useV2Discovery, example: "blue"},
	{name: "discovery_dial_timeout", kind: kindDuration, unit: time.Second, in: since(v36), def: "2s",
		key: discoveryClient + "dial-timeout", instead: useV2Discovery, example: "5s"},
	{name: "discovery_request_timeout", kind: kindDuration, unit: time.Second, in: since(v36), def: "5s",
		key: discoveryClient + "request-timeout", instead: useV2Discovery, example: "10s"},
	{name: "discovery_keepalive_time", kind: kindDuration, unit: time.Second, in: since(v36), def: "2s",
		key: discoveryClient + "keepalive-time", instead: useV2Discovery, example: "10s"},
	{name: "discovery_keepalive_timeout", kind: kindDuration, unit: time.Second, in: since(v36), def: "6s",
		key: discoveryClient + "keepalive-timeout", instead: useV2Discovery, example: "20s"},
	{name: "discovery_insecure_transport", kind: kindBool, in: since(v36), def: "true", key: discoveryClient + "secure.insecure-transport",
		instead: useV2Discovery},
	{name: "discovery_insecure_skip_tls_verify", kind: kindBool, in: since(v36), key: discoveryClient + "secure.insecure-skip-tls-verify",
		instead: useV2Discovery},
	{name: "discovery_cacert", kind: kindFile, in: since(v36), key: discoveryClient + "secure.cacert", instead: useV2Discovery,
		example: "/etc/ssl/etcd/discovery-ca.crt"},
	{name: "discovery_cert", kind: kindFile, in: since(v36), key: discoveryClient + "secure.cert", instead: useV2Discovery,
		example: "/etc/ssl/etcd/discovery.crt"},
	{name: "discovery_key", kind: kindFile, in: since(v36), key: discoveryClient + "secure.key", instead: useV2Discovery,
		example: "/etc/ssl/etcd/discovery.key"},
	{name: "discovery_user", in: since(v36), key: discoveryClient + "auth.username", instead: useV2Discovery, example: "founder"},
	{name: "discovery_password", secret: true, in: since(v36), key: discoveryClient + "auth.password", instead: useV2Discovery,
		example: "correct horse"},

	// Storage.
	{name: "quota_backend_bytes", kind: kindNumber, least: math.MinInt64, def: "0", example: "8589934592"},
	{name: "auto_compaction_retention", kind: kindRetention, def: "0", example: "2h"},
	{name: "auto_compaction_mode", in: since(v33), def: "periodic", oneOf: []string{"periodic", "revision"}, idle: "periodic",
		example: "revision"},
	{name: "compaction_batch_limit", kind: kindNumber, in: since(v36), def: "0", example: "500"},
	{name: "compaction_sleep_interval", kind: kindDuration, in: since(v36), def: "0s", example: "20ms"},
	{name: "snapshot_count", kind: kindNumber, def: "100000", then: amendment{v36, "10000"}, example: "5000"},
	{name: "snapshot_catchup_entries", kind: kindNumber, in: since(v36), def: "5000", example: "2500"},
	{name: "max_snapshots", kind: kindNumber, def: "5", example: "3"},
	{name: "max_wals", kind: kindNumber, def: "5", example: "3"},
	{name: "backend_batch_interval", kind: kindDuration, in: since(v34), def: "0s", example: "50ms"},
	{name: "backend_batch_limit", kind: kindNumber, in: since(v34), def: "0", example: "5000"},
	{name: "backend_bbolt_freelist_type", in: since(v35), def: "map", oneOf: []string{"array", "map"}, example: "array"},
	{name: "bootstrap_defrag_threshold_megabytes", kind: kindNumber, in: since(v36), def: "0", example: "100"},
	{name: "corrupt_check_time", kind: kindDuration, in: since(v36), def: "0s", example: "4h"},
	{name: "compact_hash_check_time", kind: kindDuration, in: since(v36), least: 1, def: "1m", example: "5m"},
	{name: "unsafe_no_fsync", kind: kindBool, in: since(v34 + 10), idle: "false"},

	// Requests.
	{name: "max_request_bytes", kind: kindNumber, in: since(v32 + 10), def: "1572864", example: "4194304"},
	{name: "max_txn_ops", kind: kindNumber, in: since(v33), def: "128", example: "256"},
	{name: "max_concurrent_streams", kind: kindNumber, in: since(v34+20, v35+5), most: math.MaxUint32, def: "4294967295", example: "1000"},
	{name: "grpc_keepalive_interval", kind: kindDuration, in: since(v32 + 10), def: "2h", example: "1h"},
	{name: "grpc_keepalive_timeout", kind: kindDuration, in: since(v32 + 10), def: "20s", example: "30s"},
	{name: "grpc_keepalive_min_time", kind: kindDuration, in: since(v32 + 10), def: "5s", example: "10s"},
	{name: "watch_progress_notify_interval", kind: kindDuration, in: since(v36), def: "0s", example: "5m"},
	{name: "enable_grpc_gateway", kind: kindBool, in: since(v34), def: "true", idle: "true"},
	{name: "cors", kind: kindJoined, then: amendment{v34, "*"}, example: "https://app.example.com:443"},
	{name: "host_whitelist", kind: kindJoined, in: since(v34), def: "*", idle: "*", example: "localhost,127.0.0.1"},

	// TLS and authentication.
	{name: "cert_file", kind: kindFile, key: clientTLS + "cert-file", example: "/etc/ssl/etcd/server.crt"},
	{name: "key_file", kind: kindFile, key: clientTLS + "key-file", example: "/etc/ssl/etcd/server.key"},
	{name: "trusted_ca_file", kind: kindFile, key: clientTLS + "trusted-ca-file", example: "/etc/ssl/etcd/ca.crt"},
	{name: "client_cert_auth", kind: kindBool, key: clientTLS + "client-cert-auth"},
	{name: "client_cert_allowed_hostname", kind: kindList, in: since(v34), key: clientTLS + "allowed-hostname",
		keyIn: since(allowedLists - 1), example: "app.example.com"},
	{name: "client_cert_file", kind: kindFile, in: since(v35), key: clientTLS + "client-cert-file", example: "/etc/ssl/etcd/client.crt"},
	{name: "client_key_file", kind: kindFile, in: since(v35), key: clientTLS + "client-key-file", example: "/etc/ssl/etcd/client.key"},
	{name: "client_crl_file", kind: kindFile, in: since(v33), key: noKey, example: "/etc/ssl/etcd/client.crl"},
	{name: "auto_tls", kind: kindBool, key: clientTLS + "auto-tls"},
	{name: "peer_cert_file", kind: kindFile, key: peerTLS + "cert-file", example: "/etc/ssl/etcd/peer.crt"},
	{name: "peer_key_file", kind: kindFile, key: peerTLS + "key-file", example: "/etc/ssl/etcd/peer.key"},
	{name: "peer_trusted_ca_file", kind: kindFile, key: peerTLS + "trusted-ca-file", example: "/etc/ssl/etcd/peer-ca.crt"},
	{name: "peer_client_cert_auth", kind: kindBool, key: peerTLS + "client-cert-auth"},
	{name: "peer_cert_allowed_cn", kind: kindList, in: since(v33), key: peerTLS + "allowed-cn", keyIn: since(allowedLists - 1),
		example: "etcd-peer"},
	{name: "peer_cert_allowed_hostname", kind: kindList, in: since(v34), key: peerTLS + "allowed-hostname", keyIn: since(allowedLists - 1),
		example: "etcd.example.com"},
	{name: "peer_client_cert_file", kind: kindFile, in: since(v35), key: peerTLS + "client-cert-file",
		example: "/etc/ssl/etcd/peer-client.crt"},
	{name: "peer_client_key_file", kind: kindFile, in: since(v35), key: peerTLS + "client-key-file",
		example: "/etc/ssl/etcd/peer-client.key"},
	{name: "peer_crl_file", kind: kindFile, in: since(v33), key: noKey, example: "/etc/ssl/etcd/peer.crl"},
	{name: "peer_auto_tls", kind: kindBool, key: peerTLS + "auto-tls"},
	{name: "peer_skip_client_san_verification", kind: kindBool, in: since(v36), key: peerTLS + "skip-client-san-verification",
		idle: "false"},
	{name: "self_signed_cert_validity", kind: kindNumber, in: since(v35), keyIn: since(v35 + 1), least: 1, def: "1", example: "5"},
	{name: "cipher_suites", kind: kindList, in: since(v32+22, v33+7), oneOf: cipherSuites(),
		example: "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"},
	{name: "tls_min_version", in: since(v34+25, v35+8), def: "TLS1.2", oneOf: []string{"TLS1.2", "TLS1.3"}, example: "TLS1.3"},
	{name: "tls_max_version", in: since(v34+25, v35+8), oneOf: []string{"TLS1.2", "TLS1.3"}, example: "TLS1.3"},
	{name: "auth_token", kind: kindAuthToken, def: "simple",
		example: "jwt,pub-key=/etc/ssl/etcd/jwt.pub,priv-key=/etc/ssl/etcd/jwt.key,sign-method=RS256"},
	{name: "auth_token_ttl", kind: kindNumber, unit: time.Second, in: since(v33+23, v34+10), def: "300", example: "600"},
	{name: "bcrypt_cost", kind: kindNumber, in: since(v34), least: 4, most: 31, def: "10", example: "12"},

	// Logs, metrics and traces.
	{name: "log_level", in: since(v34), def: "info", oneOf: []string{"debug", "info", "warn", "error", "dpanic", "panic", "fatal"},
		idle: "info", instead: "Use debug or log_package_levels.", example: "warn"},
	{name: "log_outputs", kind: kindList, in: since(v34), def: "default", idle: "default", example: "stdout"},
	{name: "log_format", in: since(v36), def: "json", oneOf: []string{"json", "console"}, example: "console"},
	{name: "logger", in: since(v34), def: "capnslog", then: amendment{v35, "zap"}, oneOf: []string{"capnslog", "zap"}, idle: "capnslog",
		example: "zap"},
	{name: "log_package_levels", in: before(v35), instead: "Use log_level.", example: "etcdserver=WARNING"},
	{name: "enable_log_rotation", kind: kindBool, in: since(v35), idle: "false"},
	{name: "log_rotation_config_json", kind: kindJSON, in: since(v35),
		def: `{"maxsize":100,"maxage":0,"maxbackups":0,"localtime":false,"compress":false}`, example: `{"maxsize":10}`},
	{name: "warning_apply_duration", kind: kindDuration, in: since(v36), def: "100ms", example: "200ms"},
	{name: "warning_unary_request_duration", kind: kindDuration, in: since(v36), def: "300ms", example: "500ms"},
	{name: "metrics", def: "basic", oneOf: []string{"basic", "extensive"}, example: "extensive"},
	{name: "listen_metrics_urls", kind: kindListen, in: since(v33), instead: "Read /metrics from a client URL.",
		example: "http://127.0.0.1:12381"},
	{name: "enable_pprof", kind: kindBool, keyIn: since(v32 + 6)},
	{name: "enable_distributed_tracing", kind: kindBool, in: since(v36), idle: "false"},
	{name: "distributed_tracing_address", in: since(v36), def: "localhost:4317", example: "127.0.0.1:14317"},
	{name: "distributed_tracing_service_name", in: since(v36), def: "etcd", example: "etcd-blue"},
	{name: "distributed_tracing_instance_id", in: since(v36), example: "etcd0"},
	{name: "distributed_tracing_sampling_rate", kind: kindNumber, in: since(v36), most: 1_000_000, def: "0", example: "100"},

	// The v2 API.
	{name: "enable_v2", kind: kindBool, in: before(v36), def: "true", then: amendment{v34, "false"}, idle: "false", instead: useV3API},
	{name: "experimental_enable_v2v3", in: since(v33).before(v36), instead: useV3API, example: "/v2"},
	{name: "v2_deprecation", in: since(v35), def: "not-yet", then: amendment{v36, "write-only"},
		oneOf: []string{"not-yet", "write-only", "write-only-skip-check", "write-only-drop-data", "gone"}, idle: "not-yet", example: "write-only"},
	{name: "proxy", in: before(v36), def: "off", oneOf: []string{"off", "readonly", "on"}, idle: "off", instead: useGRPCProxy,
		example: "readonly"},
	{name: "proxy_dial_timeout", kind: kindNumber, unit: time.Millisecond, in: before(v36), def: "1000", instead: useGRPCProxy,
		example: "2000"},
	{name: "proxy_read_timeout", kind: kindNumber, unit: time.Millisecond, in: before(v36), def: "0", instead: useGRPCProxy,
		example: "2000"},
	{name: "proxy_write_timeout", kind: kindNumber, unit: time.Millisecond, in: before(v36), def: "5000", instead: useGRPCProxy,
		example: "2000"},
	{name: "proxy_failure_wait", kind: kindNumber, unit: time.Millisecond, in: before(v36), def: "5000", instead: useGRPCProxy,
		example: "2000"},
	{name: "proxy_refresh_interval", kind: kindNumber, unit: time.Millisecond, in: before(v36), def: "30000", instead: useGRPCProxy,
		example: "60000"},

	// Older names.
	{name: "ca_file", kind: kindFile, in: before(v34), key: clientTLS + "ca-file", successor: "trusted_ca_file"},
	{name: "peer_ca_file", kind: kindFile, in: before(v34), key: peerTLS + "ca-file", successor: "peer_trusted_ca_file"},
	{name: "debug", kind: kindBool, in: before(v35), idle: "false", successor: "log_level"},
	{name: "log_output", kind: kindList, in: before(v35), keyIn: since(v33).before(v34), def: "default", idle: "default", successor: "log_outputs"},
	{name: "experimental_backend_bbolt_freelist_type", in: since(v34).before(v35), def: "array", oneOf: []string{"array", "map"},
		example: "map", successor: "backend_bbolt_freelist_type"},
	{name: "experimental_bootstrap_defrag_threshold_megabytes", kind: kindNumber, in: since(v35).before(v37), def: "0",
		successor: "bootstrap_defrag_threshold_megabytes"},
	{name: "experimental_compact_hash_check_time", kind: kindDuration, in: since(v35 + 5).before(v37), least: 1, def: "1m",
		successor: "compact_hash_check_time"},
	{name: "experimental_compaction_batch_limit", kind: kindNumber, in: since(v34).before(v37), def: "0", successor: "compaction_batch_limit"},
	{name: "experimental_compaction_sleep_interval", kind: kindDuration, in: since(v35 + 16).before(v37), def: "0s", successor: "compaction_sleep_interval"},
	{name: "experimental_corrupt_check_time", kind: kindDuration, in: since(v33).before(v37), def: "0s", successor: "corrupt_check_time"},
	{name: "experimental_distributed_tracing_address", in: since(v35).before(v37), def: "localhost:4317", successor: "distributed_tracing_address"},
	{name: "experimental_distributed_tracing_instance_id", in: since(v35).before(v37), successor: "distributed_tracing_instance_id"},
	{name: "experimental_distributed_tracing_sampling_rate", kind: kindNumber, in: since(v35 + 11).before(v37), most: 1_000_000, def: "0",
		successor: "distributed_tracing_sampling_rate"},
	{name: "experimental_distributed_tracing_service_name", in: since(v35).before(v37), def: "etcd", successor: "distributed_tracing_service_name"},
	{name: "experimental_downgrade_check_time", kind: kindDuration, in: since(v35).before(v37), def: "5s", successor: "downgrade_check_time"},
	{name: "experimental_enable_distributed_tracing", kind: kindBool, in: since(v35).before(v37), idle: "false", successor: "enable_distributed_tracing"},
	{name: "experimental_memory_mlock", kind: kindBool, in: since(v35).before(v37), successor: "memory_mlock"},
	{name: "experimental_peer_skip_client_san_verification", kind: kindBool, in: since(v32+28, v33+16).before(v37), keyIn: since(v36),
		idle: "false", successor: "peer_skip_client_san_verification"},
	{name: "experimental_snapshot_catchup_entries", kind: kindNumber, in: since(v35 + 14).before(v37), def: "5000",
		key: "experimental-snapshot-catch-up-entries", successor: "snapshot_catchup_entries"},
	{name: "experimental_warning_apply_duration", kind: kindDuration, in: since(v34 + 16).before(v37), def: "100ms", successor: "warning_apply_duration"},
	{name: "experimental_warning_unary_request_duration", kind: kindDuration, in: since(v36).before(v37), def: "300ms",
		successor: "warning_unary_request_duration"},
	{name: "experimental_watch_progress_notify_interval", kind: kindDuration, in: since(v34 + 11).before(v37), def: "0s",
		successor: "watch_progress_notify_interval"},

	// Flags that became feature gates.
	{name: "experimental_compact_hash_check_enabled", kind: kindBool, in: since(v35 + 5).before(v37), gate: "CompactHashCheck"},
	{name: "experimental_enable_lease_checkpoint", kind: kindBool, in: since(v34).before(v37), gate: "LeaseCheckpoint"},
	{name: "experimental_enable_lease_checkpoint_persist", kind: kindBool, in: since(v34+20, v35+2).before(v37), gate: "LeaseCheckpointPersist"},
	{name: "experimental_initial_corrupt_check", kind: kindBool, in: since(v33).before(v37), gate: "InitialCorruptCheck"},
	{name: "experimental_stop_grpc_service_on_defrag", kind: kindBool, in: since(v35 + 14).before(v37), gate: "StopGRPCServiceOnDefrag"},
	{name: "experimental_txn_mode_write_with_shared_buffer", kind: kindBool, in: since(v35).before(v37), def: "true", gate: "TxnModeWriteWithSharedBuffer"},
}

// A gate is one name that feature_gates takes.
type gate struct {
	name string
	in   lifetime
	on   bool // by default
}

// gates is never written to.
var gates = []gate{
	{name: "AllAlpha", in: since(v36)},
	{name: "AllBeta", in: since(v36)},
	{name: "CompactHashCheck", in: since(v36)},
	{name: "FastLeaseKeepAlive", in: since(v37), on: true},
	{name: "InitialCorruptCheck", in: since(v36)},
	{name: "LeaseCheckpoint", in: since(v36)},
	{name: "LeaseCheckpointPersist", in: since(v36)},
	{name: "PriorityRequest", in: since(v37)},
	{name: "SetMemberLocalAddr", in: since(v36)},
	{name: "StopGRPCServiceOnDefrag", in: since(v36)},
	{name: "TxnModeWriteWithSharedBuffer", in: since(v36), on: true},
}
