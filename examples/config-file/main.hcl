# A member whose settings are written to a YAML file instead of being passed as flags.
#
#   sudo etcdform apply examples/config-file

etcd_service "default" {
  config_file = "/etc/etcd/etcd.conf.yml"

  quota_backend_bytes       = 8 * 1024 * 1024 * 1024
  auto_compaction_retention = "2h"
  listen_metrics_urls       = "http://127.0.0.1:2381"
  log_level                 = "warn"
}
