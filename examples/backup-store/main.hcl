# A cluster of one member on this machine, with proven backups in a directory.
#
#   age-keygen -o backup.key
#   export ETCDFORM_VAR_recipient=$(age-keygen -y backup.key)
#   etcdform apply
#   etcdform snapshot push
#   etcdform snapshot verify --latest --identity backup.key

variable "recipient" {
  description = "A public key of age. Without one, backups are not encrypted, and lack the CAs."
  default     = ""
}

etcd_cluster "main" {
  member "a" {}
}

etcd_backup_store "near" {
  cluster    = etcd_cluster.main
  url        = "/var/tmp/etcd-backups"
  recipients = compact([var.recipient])
}
