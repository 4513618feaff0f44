# Three containers on the host's network, from one image.
#
#   sudo etcdform apply examples/docker-three-nodes

locals {
  version = "3.6.17"
  members = {
    etcd0 = { client = "http://127.0.0.1:2379", peer = "http://127.0.0.1:2380" }
    etcd1 = { client = "http://127.0.0.1:3379", peer = "http://127.0.0.1:3380" }
    etcd2 = { client = "http://127.0.0.1:4379", peer = "http://127.0.0.1:4380" }
  }
}

etcd_installation_docker "default" {
  version = local.version
}

etcd_service_manager_docker "member" {
  for_each = local.members

  version                     = local.version
  listen_client_urls          = each.value.client
  advertise_client_urls       = each.value.client
  listen_peer_urls            = each.value.peer
  initial_advertise_peer_urls = each.value.peer
  initial_cluster             = { for name, member in local.members : name => member.peer }
}
