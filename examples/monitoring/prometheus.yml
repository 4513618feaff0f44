# Scrapes etcdform watch, and etcd's own metrics. alerts.yml relies on the names of the two jobs, and on the label cluster.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # etcdform watch --listen 127.0.0.1:9379
  - job_name: etcdform
    static_configs:
      - targets: ["127.0.0.1:9379"]

  # In the etcd_cluster block: listen_metrics_urls = "http://0.0.0.0:2381"
  # That port has only /metrics and the health checks, so Prometheus needs no certificate that could read keys.
  - job_name: etcd
    static_configs:
      - targets: ["10.0.0.11:2381", "10.0.0.12:2381", "10.0.0.13:2381"]
        labels:
          cluster: main
