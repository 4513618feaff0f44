# One member on Docker's bridge, with its client port published on the host's loopback.
#
#   sudo etcdform apply examples/docker-bridge

etcd_service "bridged" {
  service_manager = "docker"
  version         = "3.6.17"
  network_mode    = "bridge"
  port            = ["127.0.0.1:2379:2379"]

  # A published port reaches the container's own address, not its loopback.
  listen_client_urls    = "http://0.0.0.0:2379"
  advertise_client_urls = "http://127.0.0.1:2379"
}
