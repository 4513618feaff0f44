# A team's record in a Secret and its lock in a Lease, through the current
# context of the kubeconfig. In a pod, set in_cluster = true.
backend "kubernetes" {
  namespace     = "infra"
  secret_suffix = "payments"
  labels        = { team = "payments" }
}

host "a" { address = "10.0.0.11" }

etcd_cluster "payments" {
  version = "3.6.17"
  member "a" { on = host.a }
}
