apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: cordwood
spec:
  groups:
    - name: cordwood.records
      rules:
        - record: cordwood:group_lag_records:partition
          expr: |
            clamp_min(
              max by (namespace, topic_cluster, topic, partition) (cordwood_partition_high_watermark)
              - on (namespace, topic_cluster, topic, partition) group_right ()
              max by (namespace, topic_cluster, topic, partition, group) (cordwood_group_committed_offset),
            0)
        - record: cordwood:group_lag_records:topic
          expr: sum by (namespace, topic_cluster, topic, group) (cordwood:group_lag_records:partition)
        - record: cordwood:replicas_out_of_sync:topic
          expr: |
            sum by (namespace, topic_cluster, topic) (
              max by (namespace, topic_cluster, topic, partition) (
                (cordwood_partition_replicas - cordwood_partition_in_sync_replicas) and cordwood_partition_leader == 1
              )
            )
        - record: cordwood:log_dir_used:ratio
          expr: 1 - cordwood_log_dir_available_bytes / (cordwood_log_dir_capacity_bytes > 0)
        - record: cordwood:request_duration_seconds:p99
          expr: histogram_quantile(0.99, sum by (namespace, topic_cluster, pod, api, le) (rate(cordwood_request_duration_seconds_bucket[5m])))
    - name: cordwood.alerts
      rules:
        - alert: CordwoodPartitionsOffline
          expr: max by (namespace, topic) (cordwood_topic_partitions_offline) > 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: Topic {{ $labels.namespace }}/{{ $labels.topic }} has partitions with no leader.
            runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodpartitionsoffline
        - alert: CordwoodWritesRefused
          expr: |
            sum by (namespace, pod) (
              rate(cordwood_request_errors_total{api="Produce", error=~"NOT_ENOUGH_REPLICAS.*|KAFKA_STORAGE_ERROR|REQUEST_TIMED_OUT"}[2m])
            ) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Daemon {{ $labels.namespace }}/{{ $labels.pod }} keeps failing writes.
            runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodwritesrefused
        - alert: CordwoodVolumeFailed
          expr: cordwood_log_dir_online == 0 unless cordwood_log_dir_full == 1
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: Volume {{ $labels.dir }} of {{ $labels.namespace }}/{{ $labels.pod }} is out of service.
            runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodvolumefailed
        - alert: CordwoodVolumeFull
          expr: cordwood_log_dir_full == 1
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: Volume {{ $labels.dir }} of {{ $labels.namespace }}/{{ $labels.pod }} is full.
            runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodvolumefull
        - alert: CordwoodVolumeFillingUp
          expr: |
            cordwood:log_dir_used:ratio > 0.75
            and predict_linear(cordwood_log_dir_available_bytes[6h], 24 * 3600) < 0
            unless cordwood_log_dir_full == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Volume {{ $labels.dir }} of {{ $labels.namespace }}/{{ $labels.pod }} will be full within a day.
            runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodvolumefillingup
        - alert: CordwoodTopicStalled
          expr: max by (namespace, topic) (cordwood_topic_stalled) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Topic {{ $labels.namespace }}/{{ $labels.topic }} needs a person.
            runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodtopicstalled
        - alert: CordwoodTopicNotReady
          expr: |
            max by (namespace, topic) (cordwood_topic_ready) == 0
            unless on (namespace, topic) cordwood_topic_stalled == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Topic {{ $labels.namespace }}/{{ $labels.topic }} is not ready.
            runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodtopicnotready
        - alert: CordwoodReplicaFault
          expr: max by (namespace, pod, topic) (cordwood_partition_fault) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Daemon {{ $labels.namespace }}/{{ $labels.pod }} has a faulty replica of {{ $labels.topic }}.
            runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodreplicafault
        - alert: CordwoodUnderReplicated
          expr: cordwood:replicas_out_of_sync:topic > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Topic {{ $labels.namespace }}/{{ $labels.topic }} has replicas that are not in sync.
            runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodunderreplicated
        - alert: CordwoodReplicaFallingBehind
          expr: |
            max by (namespace, topic_cluster, topic, follower) (
              cordwood_replica_lag_records > 1000 and deriv(cordwood_replica_lag_records[10m]) > 0
            )
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Daemon {{ $labels.namespace }}/{{ $labels.follower }} is falling further behind on {{ $labels.topic }}.
            runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodreplicafallingbehind
        - alert: CordwoodFrequentElections
          expr: |
            max by (namespace, topic_cluster, topic) (
              sum by (namespace, topic_cluster, topic, partition) (increase(cordwood_partition_elections_total[15m]))
            ) > 6
          labels: {severity: warning}
          annotations:
            summary: A partition of {{ $labels.namespace }}/{{ $labels.topic }} keeps changing its leader.
            runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodfrequentelections
        - alert: CordwoodMoveStuck
          expr: |
            max by (namespace, topic) (cordwood_topic_replicas_moving) > 0
            unless max by (namespace, topic) (cordwood_topic_replicas_moving) < max by (namespace, topic) (cordwood_topic_replicas_moving offset 5m)
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: No replica move of Topic {{ $labels.namespace }}/{{ $labels.topic }} has finished in an hour.
            runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodmovestuck
        - alert: CordwoodSlowWrites
          expr: cordwood:request_duration_seconds:p99{api="Produce"} > 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The slowest 1% of writes to {{ $labels.namespace }}/{{ $labels.pod }} take over a second.
            runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodslowwrites
        - alert: CordwoodConsumerLagGrowing
          expr: |
            cordwood:group_lag_records:topic > 1000
            and deriv(cordwood:group_lag_records:topic[15m]) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Group {{ $labels.group }} is falling further behind on {{ $labels.namespace }}/{{ $labels.topic }}.
            runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodconsumerlaggrowing
        - alert: CordwoodDaemonDown
          expr: up{job="cordwood-daemon"} == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Daemon {{ $labels.namespace }}/{{ $labels.pod }} does not answer.
            runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwooddaemondown
        - alert: CordwoodOperatorDown
          expr: absent(up{job="cordwood-operator"} == 1)
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: No Cordwood operator answers.
            runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodoperatordown
        - alert: CordwoodReconcileErrors
          expr: sum by (controller) (rate(controller_runtime_reconcile_errors_total{job="cordwood-operator"}[10m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The {{ $labels.controller }} controller of the Cordwood operator keeps failing.
            runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodreconcileerrors
