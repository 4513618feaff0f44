# One member in a container on the host's network. Its data stays on the host, in /var/lib/etcd/default.
#
#   sudo etcdform apply examples/docker

etcd_service "default" {
  service_manager = "docker"
  version         = "3.6.17"
}

etcd_key "/test" {
  value = "a_test_value"
}
