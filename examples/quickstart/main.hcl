# Three members on this machine, and a few keys. Nothing is downloaded: they run the etcd that is built into etcdform.
#
#   etcdform apply examples/quickstart
#   etcdform destroy --delete-data examples/quickstart

locals {
  # Away from 2379 and 2380, in case this machine has an etcd already.
  members = {
    quickstart1 = { client = "http://127.0.0.1:23791", peer = "http://127.0.0.1:23801" }
    quickstart2 = { client = "http://127.0.0.1:23792", peer = "http://127.0.0.1:23802" }
    quickstart3 = { client = "http://127.0.0.1:23793", peer = "http://127.0.0.1:23803" }
  }
}

etcd_service "quickstart" {
  for_each = local.members

  listen_client_urls          = each.value.client
  advertise_client_urls       = each.value.client
  listen_peer_urls            = each.value.peer
  initial_advertise_peer_urls = each.value.peer
  initial_cluster             = { for name, member in local.members : name => member.peer }
  initial_cluster_token       = "quickstart"
}

etcd_key "app" {
  for_each = {
    "/app/greeting" = "hello"
    "/app/mode"     = "live"
    "/app/limits"   = jsonencode({ connections = 100 })
  }

  endpoints = [for member in local.members : member.client]
  value     = each.value
}
