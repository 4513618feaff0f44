# A cluster with auth on, and a user who may touch only /app/.
#
#   export ETCDFORM_VAR_root_password=... ETCDFORM_VAR_app_password=...
#   etcdform apply examples/auth

variable "root_password" {
  sensitive = true
}

variable "app_password" {
  sensitive = true
}

etcd_cluster "main" {
  member "a" {}
}

etcd_role "app" {
  cluster = etcd_cluster.main

  permission {
    prefix = "/app/"
    access = "readwrite"
  }
}

etcd_user "app" {
  cluster  = etcd_cluster.main
  password = var.app_password
  roles    = ["app"]
}

etcd_auth "main" {
  cluster       = etcd_cluster.main
  root_password = var.root_password
}

# Written as the user app. Without username it would be written as root.
etcd_key "/app/mode" {
  cluster  = etcd_cluster.main
  username = "app"
  password = var.app_password
  value    = "live"
}
