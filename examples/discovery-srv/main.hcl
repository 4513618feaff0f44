# Members that find each other in DNS. The zone needs an address for each, and a record like this:
#
#   _etcd-server._tcp.example.com. 300 IN SRV 0 0 2380 etcd0.example.com.
#
# On each machine, in any order:
#
#   sudo etcdform apply examples/discovery-srv --var name=etcd0 --var domain=example.com

variable "name" {
  description = "This machine's name in the domain."
  default     = "etcd0"
}

variable "domain" {
  default = "example.com"
}

etcd_service "member" {
  node_name                   = var.name
  discovery_srv               = var.domain
  listen_client_urls          = "http://0.0.0.0:2379"
  advertise_client_urls       = "http://${var.name}.${var.domain}:2379"
  listen_peer_urls            = "http://0.0.0.0:2380"
  initial_advertise_peer_urls = "http://${var.name}.${var.domain}:2380"
  ignore_failure              = true # do not wait for the other machines
}
