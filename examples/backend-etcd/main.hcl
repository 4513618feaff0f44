# A team's record and lock, in a cluster that other files manage. The login
# comes from ETCDFORM_BACKEND_USERNAME and ETCDFORM_BACKEND_PASSWORD.
backend "etcd" {
  endpoints = ["https://10.0.0.5:2379", "https://10.0.0.6:2379", "https://10.0.0.7:2379"]
  prefix    = "/etcdform/payments/"
  ca_file   = "/etc/ssl/team-etcd/ca.crt"
}

host "a" { address = "10.0.0.11" }

etcd_cluster "payments" {
  version = "3.6.17"
  member "a" { on = host.a }
}
