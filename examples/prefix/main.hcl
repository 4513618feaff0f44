# Many keys at once, from a map and from a directory.

etcd_service "etcd0" {
  advertise_client_urls = "http://127.0.0.1:2379"
  listen_client_urls    = "http://127.0.0.1:2379"
}

# Any other key under /app/ is deleted, except those of the two blocks below.
etcd_prefix "/app/" {
  prune = true
  values = {
    mode      = "live"
    "db/host" = "db.example.com"
    "db/port" = 5432
  }
}

# site/limits/default.json becomes /app/site/limits/default.json.
etcd_prefix "/app/site/" {
  directory = "site"
  prune     = true
}

etcd_key "/app/notice" {
  value = "Just deployed"
  ttl   = "1h"
}
