# Alert rules for etcdform watch and for etcd. prometheus.yml has the two jobs that they rely on.
groups:
  - name: etcdform
    rules:
      - alert: EtcdformWatchDown
        expr: up{job="etcdform"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "etcdform watch at {{ $labels.instance }} does not answer, so nothing renews certificates or pushes backups."

      - alert: EtcdformWatchStalled
        expr: time() - etcdform_last_success_timestamp_seconds{task="doctor"} > on (instance) 3 * etcdform_watch_interval_seconds + 600
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "etcdform watch at {{ $labels.instance }} has ended no check for a long time. Read its log."

      - alert: EtcdformTaskFailing
        expr: etcdform_task_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The task {{ $labels.task }} of etcdform watch fails. Its page has the error."

      - alert: EtcdformFilesBroken
        expr: etcdform_files_valid == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The files of etcdform watch are broken, so it uses the last good ones. Run etcdform validate."

      - alert: EtcdformFilesOutdated
        expr: etcdform_files_outdated == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The files of etcdform watch are older than the last apply, so it changes nothing. Give it the newer files."

      - alert: EtcdformDrift
        expr: etcdform_drift_changes > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Changes are waiting for an operator. Run etcdform plan."

      - alert: EtcdformMemberDown
        expr: etcdform_member_healthy == 0 unless etcdform_member_drained == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Member {{ $labels.member }} of cluster {{ $labels.cluster }} does not serve. Run etcdform status."

      - alert: EtcdformMemberWasStopped
        expr: increase(etcdform_changes_total{kind="start"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A member was stopped, and etcdform watch has started it. Run etcdform logs."

      - alert: EtcdformDoctorError
        expr: etcdform_finding{severity="error", code!="member_unhealthy"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Cluster {{ $labels.cluster }} has the finding {{ $labels.code }}. Run etcdform doctor."

      - alert: EtcdformDoctorWarning
        expr: etcdform_finding{severity="warning"}
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.cluster }} has the finding {{ $labels.code }}. Run etcdform doctor."

      - alert: EtcdformCertificateExpiring
        expr: etcdform_finding{code=~"certificate_expiring|ca_expiring"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subject }} in cluster {{ $labels.cluster }} expires soon, and was not renewed. Run etcdform doctor."

      - alert: EtcdformCertificateExpired
        expr: etcdform_certificate_expiry_timestamp_seconds < time()
        labels: {severity: critical}
        annotations:
          summary: "The certificate of {{ $labels.name }} in cluster {{ $labels.cluster }} has expired. Run etcdform doctor."

      - alert: EtcdformBackupStale
        expr: etcdform_backup_age_seconds > 2 * etcdform_backup_interval_seconds
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The newest backup in {{ $labels.store }} is overdue. Run etcdform snapshot push."

      - alert: EtcdformChangeLogBehind
        expr: etcdform_change_log_age_seconds > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The change log in {{ $labels.store }} lacks more than the last minute. The page of etcdform watch has the error."

      - alert: EtcdformChangeLogGap
        expr: increase(etcdform_change_log_gaps_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The change log in {{ $labels.store }} has a gap. Run etcdform snapshot list."

  - name: etcd
    rules:
      - alert: EtcdMemberDown
        expr: up{job="etcd"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The member at {{ $labels.instance }} does not answer. Run etcdform status."

      - alert: EtcdQuorumLost
        expr: sum by (cluster) (up{job="etcd"}) <= count by (cluster) (up{job="etcd"}) / 2
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Too few members of cluster {{ $labels.cluster }} answer for a quorum. Run etcdform status."

      - alert: EtcdNoLeader
        expr: etcd_server_has_leader{job="etcd"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The member at {{ $labels.instance }} has no leader. Run etcdform status."

      - alert: EtcdLeaderChanges
        expr: max by (cluster) (increase(etcd_server_leader_changes_seen_total{job="etcd"}[15m])) > 4
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The leader of cluster {{ $labels.cluster }} keeps changing. Run etcdform doctor."

      - alert: EtcdFailedProposals
        expr: rate(etcd_server_proposals_failed_total{job="etcd"}[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Writes through {{ $labels.instance }} fail. Run etcdform doctor."

      - alert: EtcdSlowLogSync
        expr: histogram_quantile(0.99, rate(etcd_disk_wal_fsync_duration_seconds_bucket{job="etcd"}[5m])) > 0.5
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The member at {{ $labels.instance }} syncs its log slowly. Run etcdform doctor."

      - alert: EtcdSlowCommit
        expr: histogram_quantile(0.99, rate(etcd_disk_backend_commit_duration_seconds_bucket{job="etcd"}[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The member at {{ $labels.instance }} commits its database slowly. Run etcdform doctor."

      - alert: EtcdSlowPeer
        expr: histogram_quantile(0.99, rate(etcd_network_peer_round_trip_time_seconds_bucket{job="etcd"}[5m])) > 0.15
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The network from {{ $labels.instance }} to a peer is slow. Run etcdform doctor."

      - alert: EtcdNearQuota
        expr: etcd_mvcc_db_total_size_in_bytes{job="etcd"} > 0.9 * etcd_server_quota_backend_bytes
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The database at {{ $labels.instance }} is near its quota. Run etcdform doctor."
