# One member of the cluster that the Vagrantfile makes. Each machine applies this file with its own name.

variable "name" {
  description = "The member that this machine runs."
  default     = "etcd0"
}

variable "network" {
  description = "The first three parts of the machines' addresses."
  default     = "192.168.56"
}

locals {
  addresses = { for i in range(3) : "etcd${i}" => "${var.network}.${11 + i}" }
  address   = local.addresses[var.name]
}

etcd_service "member" {
  for_each = toset([var.name])

  listen_client_urls          = ["http://${local.address}:2379", "http://127.0.0.1:2379"]
  advertise_client_urls       = "http://${local.address}:2379"
  listen_peer_urls            = "http://${local.address}:2380"
  initial_advertise_peer_urls = "http://${local.address}:2380"
  initial_cluster             = { for name, address in local.addresses : name => "http://${address}:2380" }
  ignore_failure              = true # the machines come up one after another
}
