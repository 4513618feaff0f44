# One member that demands certificates of clients and peers. The files must be on the host and readable by the user
# etcd, and server.crt and peer.crt must be valid for 127.0.0.1, both as a server and as a client.
#
#   sudo etcdform apply examples/tls --var certificates=/etc/ssl/etcd

variable "certificates" {
  description = "The directory that holds ca.crt, and a .crt and a .key each for server, peer and client."
  default     = "/etc/ssl/etcd"
}

etcd_service "secure" {
  listen_client_urls    = "https://127.0.0.1:2379"
  advertise_client_urls = "https://127.0.0.1:2379"
  cert_file             = "${var.certificates}/server.crt"
  key_file              = "${var.certificates}/server.key"
  trusted_ca_file       = "${var.certificates}/ca.crt"
  client_cert_auth      = true

  listen_peer_urls            = "https://127.0.0.1:2380"
  initial_advertise_peer_urls = "https://127.0.0.1:2380"
  initial_cluster             = { secure = "https://127.0.0.1:2380" }
  peer_cert_file              = "${var.certificates}/peer.crt"
  peer_key_file               = "${var.certificates}/peer.key"
  peer_trusted_ca_file        = "${var.certificates}/ca.crt"
  peer_client_cert_auth       = true
}

etcd_key "/test" {
  value     = "a_test_value"
  ca_file   = "${var.certificates}/ca.crt"
  cert_file = "${var.certificates}/client.crt"
  key_file  = "${var.certificates}/client.key"
}
