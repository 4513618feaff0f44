# For promtool test rules. Each alert has a case in which it is silent after seven hours, and one in which it fires.
rule_files: [../../../examples/monitoring/alerts.yml]
evaluation_interval: 1m
tests:
  - name: EtcdformWatchDown is silent
    interval: 1m
    input_series:
      - {series: 'up{job="etcdform"}', values: '1x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformWatchDown", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdformWatchDown fires
    interval: 1m
    input_series:
      - {series: 'up{job="etcdform"}', values: '0x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformWatchDown", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdformWatchStalled is silent
    interval: 1m
    input_series:
      - {series: 'etcdform_last_success_timestamp_seconds{task="doctor", instance="w"}', values: '0+60x500'}
      - {series: 'etcdform_watch_interval_seconds{instance="w"}', values: '60x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformWatchStalled", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdformWatchStalled fires
    interval: 1m
    input_series:
      - {series: 'etcdform_last_success_timestamp_seconds{task="doctor", instance="w"}', values: '0x500'}
      - {series: 'etcdform_watch_interval_seconds{instance="w"}', values: '60x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformWatchStalled", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdformTaskFailing is silent
    interval: 1m
    input_series:
      - {series: 'etcdform_task_failing', values: '0 1 1 0x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformTaskFailing", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdformTaskFailing fires
    interval: 1m
    input_series:
      - {series: 'etcdform_task_failing', values: '1x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformTaskFailing", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdformFilesBroken is silent
    interval: 1m
    input_series:
      - {series: 'etcdform_files_valid', values: '1x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformFilesBroken", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdformFilesBroken fires
    interval: 1m
    input_series:
      - {series: 'etcdform_files_valid', values: '0x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformFilesBroken", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdformFilesOutdated is silent
    interval: 1m
    input_series:
      - {series: 'etcdform_files_outdated', values: '0x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformFilesOutdated", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdformFilesOutdated fires
    interval: 1m
    input_series:
      - {series: 'etcdform_files_outdated', values: '1x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformFilesOutdated", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdformDrift is silent
    interval: 1m
    input_series:
      - {series: 'etcdform_drift_changes', values: '0x400 2x100'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformDrift", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdformDrift fires
    interval: 1m
    input_series:
      - {series: 'etcdform_drift_changes', values: '2x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformDrift", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdformMemberDown is silent
    interval: 1m
    input_series:
      - {series: 'etcdform_member_healthy{member="a"}', values: '0x500'}
      - {series: 'etcdform_member_drained{member="a"}', values: '1x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformMemberDown", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdformMemberDown fires
    interval: 1m
    input_series:
      - {series: 'etcdform_member_healthy{member="a"}', values: '0x500'}
      - {series: 'etcdform_member_drained{member="a"}', values: '0x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformMemberDown", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdformMemberWasStopped is silent
    interval: 1m
    input_series:
      - {series: 'etcdform_changes_total{kind="start"}', values: '1x500'}
      - {series: 'etcdform_changes_total{kind="set_key"}', values: '0+1x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformMemberWasStopped", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdformMemberWasStopped fires
    interval: 1m
    input_series:
      - {series: 'etcdform_changes_total{kind="start"}', values: '0x415 1x80'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformMemberWasStopped", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdformDoctorError is silent
    interval: 1m
    input_series:
      - {series: 'etcdform_finding{code="even_size", severity="warning"}', values: '1x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformDoctorError", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdformDoctorError fires
    interval: 1m
    input_series:
      - {series: 'etcdform_finding{code="data_differs", severity="error"}', values: '1x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformDoctorError", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdformDoctorWarning is silent
    interval: 1m
    input_series:
      - {series: 'etcdform_finding{code="fragmented", severity="warning"}', values: '_x300 1x200'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformDoctorWarning", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdformDoctorWarning fires
    interval: 1m
    input_series:
      - {series: 'etcdform_finding{code="even_size", severity="warning"}', values: '1x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformDoctorWarning", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdformCertificateExpiring is silent
    interval: 1m
    input_series:
      - {series: 'etcdform_finding{code="even_size", severity="warning"}', values: '1x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformCertificateExpiring", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdformCertificateExpiring fires
    interval: 1m
    input_series:
      - {series: 'etcdform_finding{code="ca_expiring", severity="warning"}', values: '1x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformCertificateExpiring", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdformCertificateExpired is silent
    interval: 1m
    input_series:
      - {series: 'etcdform_certificate_expiry_timestamp_seconds', values: '99999x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformCertificateExpired", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdformCertificateExpired fires
    interval: 1m
    input_series:
      - {series: 'etcdform_certificate_expiry_timestamp_seconds', values: '600x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformCertificateExpired", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdformBackupStale is silent
    interval: 1m
    input_series:
      - {series: 'etcdform_backup_age_seconds', values: '7000x500'}
      - {series: 'etcdform_backup_interval_seconds', values: '3600x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformBackupStale", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdformBackupStale fires
    interval: 1m
    input_series:
      - {series: 'etcdform_backup_age_seconds', values: '7300x500'}
      - {series: 'etcdform_backup_interval_seconds', values: '3600x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformBackupStale", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdformChangeLogBehind is silent
    interval: 1m
    input_series:
      - {series: 'etcdform_change_log_age_seconds', values: '9x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformChangeLogBehind", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdformChangeLogBehind fires
    interval: 1m
    input_series:
      - {series: 'etcdform_change_log_age_seconds', values: '0+60x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformChangeLogBehind", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdformChangeLogGap is silent
    interval: 1m
    input_series:
      - {series: 'etcdform_change_log_gaps_total', values: '1x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformChangeLogGap", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdformChangeLogGap fires
    interval: 1m
    input_series:
      - {series: 'etcdform_change_log_gaps_total', values: '0x400 1x100'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdformChangeLogGap", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdMemberDown is silent
    interval: 1m
    input_series:
      - {series: 'up{job="etcd", cluster="main", instance="a"}', values: '1x500'}
      - {series: 'up{job="etcd", cluster="main", instance="b"}', values: '1x500'}
      - {series: 'up{job="etcd", cluster="main", instance="c"}', values: '1x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdMemberDown", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdMemberDown fires
    interval: 1m
    input_series:
      - {series: 'up{job="etcd", cluster="main", instance="a"}', values: '1x500'}
      - {series: 'up{job="etcd", cluster="main", instance="b"}', values: '1x500'}
      - {series: 'up{job="etcd", cluster="main", instance="c"}', values: '0x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdMemberDown", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdQuorumLost is silent
    interval: 1m
    input_series:
      - {series: 'up{job="etcd", cluster="main", instance="a"}', values: '1x500'}
      - {series: 'up{job="etcd", cluster="main", instance="b"}', values: '1x500'}
      - {series: 'up{job="etcd", cluster="main", instance="c"}', values: '0x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdQuorumLost", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdQuorumLost fires
    interval: 1m
    input_series:
      - {series: 'up{job="etcd", cluster="main", instance="a"}', values: '1x500'}
      - {series: 'up{job="etcd", cluster="main", instance="b"}', values: '0x500'}
      - {series: 'up{job="etcd", cluster="main", instance="c"}', values: '0x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdQuorumLost", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdNoLeader is silent
    interval: 1m
    input_series:
      - {series: 'etcd_server_has_leader{job="etcd"}', values: '1x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdNoLeader", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdNoLeader fires
    interval: 1m
    input_series:
      - {series: 'etcd_server_has_leader{job="etcd"}', values: '0x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdNoLeader", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdLeaderChanges is silent
    interval: 1m
    input_series:
      - {series: 'etcd_server_leader_changes_seen_total{job="etcd"}', values: '1x410 3x90'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdLeaderChanges", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdLeaderChanges fires
    interval: 1m
    input_series:
      - {series: 'etcd_server_leader_changes_seen_total{job="etcd"}', values: '0+1x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdLeaderChanges", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdFailedProposals is silent
    interval: 1m
    input_series:
      - {series: 'etcd_server_proposals_failed_total{job="etcd"}', values: '0+1x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdFailedProposals", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdFailedProposals fires
    interval: 1m
    input_series:
      - {series: 'etcd_server_proposals_failed_total{job="etcd"}', values: '0+120x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdFailedProposals", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdSlowLogSync is silent
    interval: 1m
    input_series:
      - {series: 'etcd_disk_wal_fsync_duration_seconds_bucket{job="etcd", le="0.256"}', values: '0+100x500'}
      - {series: 'etcd_disk_wal_fsync_duration_seconds_bucket{job="etcd", le="1.024"}', values: '0+100x500'}
      - {series: 'etcd_disk_wal_fsync_duration_seconds_bucket{job="etcd", le="+Inf"}', values: '0+100x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdSlowLogSync", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdSlowLogSync fires
    interval: 1m
    input_series:
      - {series: 'etcd_disk_wal_fsync_duration_seconds_bucket{job="etcd", le="0.256"}', values: '0+0x500'}
      - {series: 'etcd_disk_wal_fsync_duration_seconds_bucket{job="etcd", le="1.024"}', values: '0+100x500'}
      - {series: 'etcd_disk_wal_fsync_duration_seconds_bucket{job="etcd", le="+Inf"}', values: '0+100x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdSlowLogSync", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdSlowCommit is silent
    interval: 1m
    input_series:
      - {series: 'etcd_disk_backend_commit_duration_seconds_bucket{job="etcd", le="0.128"}', values: '0+100x500'}
      - {series: 'etcd_disk_backend_commit_duration_seconds_bucket{job="etcd", le="0.512"}', values: '0+100x500'}
      - {series: 'etcd_disk_backend_commit_duration_seconds_bucket{job="etcd", le="+Inf"}', values: '0+100x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdSlowCommit", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdSlowCommit fires
    interval: 1m
    input_series:
      - {series: 'etcd_disk_backend_commit_duration_seconds_bucket{job="etcd", le="0.128"}', values: '0+0x500'}
      - {series: 'etcd_disk_backend_commit_duration_seconds_bucket{job="etcd", le="0.512"}', values: '0+100x500'}
      - {series: 'etcd_disk_backend_commit_duration_seconds_bucket{job="etcd", le="+Inf"}', values: '0+100x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdSlowCommit", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdSlowPeer is silent
    interval: 1m
    input_series:
      - {series: 'etcd_network_peer_round_trip_time_seconds_bucket{job="etcd", le="0.1024"}', values: '0+100x500'}
      - {series: 'etcd_network_peer_round_trip_time_seconds_bucket{job="etcd", le="0.4096"}', values: '0+100x500'}
      - {series: 'etcd_network_peer_round_trip_time_seconds_bucket{job="etcd", le="+Inf"}', values: '0+100x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdSlowPeer", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdSlowPeer fires
    interval: 1m
    input_series:
      - {series: 'etcd_network_peer_round_trip_time_seconds_bucket{job="etcd", le="0.1024"}', values: '0+0x500'}
      - {series: 'etcd_network_peer_round_trip_time_seconds_bucket{job="etcd", le="0.4096"}', values: '0+100x500'}
      - {series: 'etcd_network_peer_round_trip_time_seconds_bucket{job="etcd", le="+Inf"}', values: '0+100x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdSlowPeer", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
  - name: EtcdNearQuota is silent
    interval: 1m
    input_series:
      - {series: 'etcd_mvcc_db_total_size_in_bytes{job="etcd"}', values: '85x500'}
      - {series: 'etcd_server_quota_backend_bytes{job="etcd"}', values: '100x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdNearQuota", alertstate="firing"})', eval_time: 7h, exp_samples: []}]
  - name: EtcdNearQuota fires
    interval: 1m
    input_series:
      - {series: 'etcd_mvcc_db_total_size_in_bytes{job="etcd"}', values: '95x500'}
      - {series: 'etcd_server_quota_backend_bytes{job="etcd"}', values: '100x500'}
    promql_expr_test: [{expr: 'count(ALERTS{alertname="EtcdNearQuota", alertstate="firing"})', eval_time: 7h, exp_samples: [{labels: '{}', value: 1}]}]
