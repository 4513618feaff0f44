variable "source" {}
variable "client_port" {}
variable "peer_port" {}
variable "greeting" { default = "hello" }

etcd_cluster "main" {
  source = var.source
  member "a" {
    client_port = var.client_port
    peer_port   = var.peer_port
  }
}

etcd_key "/greeting" {
  cluster = etcd_cluster.main
  value   = { hello = "hello" }[var.greeting]
}
