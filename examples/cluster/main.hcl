# Three hosts become a cluster with mutual TLS. The user, keys and known hosts come from ~/.ssh/config.
#
#   etcdform apply examples/cluster --var 'addresses=["10.0.0.11", "10.0.0.12", "10.0.0.13"]'

variable "addresses" {
  type    = list(string)
  default = ["192.0.2.11", "192.0.2.12", "192.0.2.13"]
}
variable "etcd_version" { default = null } # null installs the etcd that is built into etcdform
variable "mirror" { default = null }

host "a" { address = var.addresses[0] }
host "b" { address = var.addresses[1] }
host "c" { address = var.addresses[2] }

etcd_cluster "main" {
  version = var.etcd_version
  mirror  = var.mirror

  member "a" { on = host.a }
  member "b" { on = host.b }
  member "c" { on = host.c }
}
