package config

import (
	"slices"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/config/lang"
)

// serviceProperties are those of every service resource of sous-chefs/etcd at 23bea367, and service_timeout.
const serviceProperties = `
	version node_name default_service_name run_user etcd_bin config_file auto_restart service_timeout http_proxy
	https_proxy no_proxy etcdctl_client_cert_file etcdctl_client_key_file data_dir wal_dir snapshot_count
	heartbeat_interval election_timeout listen_peer_urls listen_client_urls max_snapshots max_wals cors quota_backend_bytes
	max_request_bytes auto_compaction_retention feature_gates initial initial_advertise_peer_urls initial_cluster
	initial_cluster_state initial_cluster_token advertise_client_urls strict_reconfig_check force_new_cluster discovery
	discovery_srv discovery_fallback discovery_proxy discovery_token discovery_endpoints discovery_dial_timeout
	discovery_request_timeout discovery_keepalive_time discovery_keepalive_timeout discovery_insecure_transport
	discovery_insecure_skip_tls_verify discovery_cert discovery_key discovery_cacert discovery_user discovery_password
	enable_v2 proxy proxy_failure_wait proxy_refresh_interval proxy_dial_timeout proxy_write_timeout proxy_read_timeout
	cert_file key_file client_cert_auth trusted_ca_file auto_tls peer_cert_allowed_cn peer_cert_file peer_key_file
	peer_client_cert_auth peer_trusted_ca_file peer_auto_tls experimental_peer_skip_client_san_verification
	peer_skip_client_san_verification auth_token debug log_package_levels log_format enable_pprof metrics
	listen_metrics_urls `

func TestCookbookProperties(t *testing.T) {
	const binary = "version source checksum architecture"
	for kind, properties := range map[string]string{
		"etcd_installation":            binary,
		"etcd_installation_binary":     binary,
		"etcd_installation_docker":     "version repo tag",
		"etcd_service":                 serviceProperties + "install_method service_manager source checksum",
		"etcd_service_manager":         serviceProperties,
		"etcd_service_manager_systemd": serviceProperties,
		"etcd_service_manager_docker":  serviceProperties + "repo tag container_name port network_mode host_data_path",
		"etcd_key":                     "key value ttl host port sensitive scheme cacert cert client_key command_timeout watch_timeout etcdctl_bin",
	} {
		kinds := BlockTypes()
		i := slices.IndexFunc(kinds, func(k lang.BlockType) bool { return k.Name == kind })
		if i < 0 {
			t.Errorf("there is no block %s", kind)
			continue
		}
		for name := range strings.FieldsSeq(properties + " retries retry_delay ignore_failure") {
			if !slices.Contains(kinds[i].Attributes, name) {
				t.Errorf("%s does not accept %s", kind, name)
			}
		}
	}
}
