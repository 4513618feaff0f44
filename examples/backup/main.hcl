# A cluster of one member on this machine, with two series of snapshots. Needs root and systemd.

etcd_cluster "main" {
  member "a" {}
}

# Daily, keeping seven, in /var/backups/etcd/main.
etcd_backup "daily" {
  cluster = etcd_cluster.main
}

etcd_backup "hourly" {
  cluster  = etcd_cluster.main
  schedule = "hourly"
  keep     = 24
}
