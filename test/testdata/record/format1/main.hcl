# default.json is the record of these blocks, as the first release wrote it.
# Neither file may change: every later version must open it.

host "a" { address = "192.0.2.1" }

etcd_installation "auto" { version = "3.6.17" }
etcd_installation_binary "binary" { version = "3.5.21" }

etcd_installation_docker "image" {
  on      = host.a
  version = "3.6.17"
}

etcd_cluster "main" {
  version = "3.6.17"
  member "a" { on = host.a }
}

etcd_service "service" { version = "3.6.17" }

etcd_service_manager "manager" {
  on     = host.a
  action = "stop"
}

etcd_service_manager_systemd "unit" {
  on     = host.a
  action = "stop"
}

etcd_service_manager_docker "container" {
  on      = host.a
  version = "3.6.17"
  action  = "stop"
}

etcd_certificate "app" {
  cluster   = etcd_cluster.main
  directory = "/etc/app/etcd"
}

etcd_backup "daily" { cluster = etcd_cluster.main }

etcd_key "/key" { value = "1" }

etcd_prefix "/app/" {
  cluster = etcd_cluster.main
  values  = { mode = "live" }
}

etcd_role "app" { cluster = etcd_cluster.main }

etcd_user "app" {
  cluster = etcd_cluster.main
  roles   = ["app"]
}

etcd_auth "main" {
  cluster       = etcd_cluster.main
  root_password = "only-a-fixture"
}
