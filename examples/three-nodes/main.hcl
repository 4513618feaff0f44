# Three members on one machine, each written out as in a Chef recipe.
#
#   sudo etcdform apply examples/three-nodes
#   sudo etcdform apply examples/three-nodes --var etcd_version=3.6.17

variable "etcd_version" {
  description = "The release to download. Without one, the etcd that is built into etcdform is installed."
  type        = string
  default     = null
}

locals {
  initial_cluster = "etcd0=http://127.0.0.1:2380,etcd1=http://127.0.0.1:3380,etcd2=http://127.0.0.1:4380"
}

etcd_installation "default" {
  version = var.etcd_version
}

etcd_service "etcd0" {
  advertise_client_urls       = "http://127.0.0.1:2379"
  listen_client_urls          = "http://127.0.0.1:2379"
  initial_advertise_peer_urls = "http://127.0.0.1:2380"
  listen_peer_urls            = "http://127.0.0.1:2380"
  initial_cluster             = local.initial_cluster
  initial_cluster_token       = "etcd-cluster-1"
  initial_cluster_state       = "new"
  action                      = "start"
  ignore_failure              = true
}

etcd_service "etcd1" {
  advertise_client_urls       = "http://127.0.0.1:3379"
  listen_client_urls          = "http://127.0.0.1:3379"
  initial_advertise_peer_urls = "http://127.0.0.1:3380"
  listen_peer_urls            = "http://127.0.0.1:3380"
  initial_cluster             = local.initial_cluster
  initial_cluster_token       = "etcd-cluster-1"
  initial_cluster_state       = "new"
  action                      = "start"
  ignore_failure              = true
}

etcd_service "etcd2" {
  advertise_client_urls       = "http://127.0.0.1:4379"
  listen_client_urls          = "http://127.0.0.1:4379"
  initial_advertise_peer_urls = "http://127.0.0.1:4380"
  listen_peer_urls            = "http://127.0.0.1:4380"
  initial_cluster             = local.initial_cluster
  initial_cluster_token       = "etcd-cluster-1"
  initial_cluster_state       = "new"
  action                      = "start"
  ignore_failure              = true
}

etcd_key "/test" {
  value = "a_test_value"
}
