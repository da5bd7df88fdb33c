# promtool unit tests for config/prometheus/rules.yaml. TestAlertRules runs them.
rule_files: [rules.yaml]
evaluation_interval: 1m
group_eval_order: [cordwood.records, cordwood.alerts]
tests:
  - name: "PartitionsOffline: an outage fires; a failover caught by one scrape does not"
    interval: 1m
    input_series:
      - series: 'cordwood_topic_partitions_offline{namespace="shop", topic="orders"}'
        values: 0 2x10
      - series: 'cordwood_topic_partitions_offline{namespace="shop", topic="blip"}'
        values: 0 0 0 1 0x5
    alert_rule_test:
      - {alertname: CordwoodPartitionsOffline, eval_time: 1m}
      - alertname: CordwoodPartitionsOffline
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, topic: orders}
            exp_annotations:
              summary: Topic shop/orders has partitions with no leader.
              runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodpartitionsoffline
  - name: "WritesRefused: storage and replication errors fire; redirects and bad records do not"
    interval: 1m
    input_series:
      - series: 'cordwood_request_errors_total{namespace="shop", topic_cluster="cordwood", pod="orders-0", api="Produce", error="NOT_ENOUGH_REPLICAS"}'
        values: 0+5x20
      - series: 'cordwood_request_errors_total{namespace="shop", topic_cluster="cordwood", pod="orders-1", api="Produce", error="NOT_LEADER_FOR_PARTITION"}'
        values: 0+5x20
      - series: 'cordwood_request_errors_total{namespace="shop", topic_cluster="cordwood", pod="orders-1", api="Produce", error="MESSAGE_TOO_LARGE"}'
        values: 0+5x20
    alert_rule_test:
      - {alertname: CordwoodWritesRefused, eval_time: 4m}
      - alertname: CordwoodWritesRefused
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, pod: orders-0}
            exp_annotations:
              summary: Daemon shop/orders-0 keeps failing writes.
              runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodwritesrefused
  - name: "VolumeFailed: a failed volume fires; a full one has its own alert"
    interval: 1m
    input_series:
      - series: 'cordwood_log_dir_online{namespace="shop", topic_cluster="cordwood", pod="orders-0", dir="/0"}'
        values: 1 0x10
      - series: 'cordwood_log_dir_full{namespace="shop", topic_cluster="cordwood", pod="orders-0", dir="/0"}'
        values: 0x10
      - series: 'cordwood_log_dir_online{namespace="shop", topic_cluster="cordwood", pod="orders-0", dir="/1"}'
        values: 0x10
      - series: 'cordwood_log_dir_full{namespace="shop", topic_cluster="cordwood", pod="orders-0", dir="/1"}'
        values: 1x10
    alert_rule_test:
      - {alertname: CordwoodVolumeFailed, eval_time: 1m}
      - alertname: CordwoodVolumeFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, pod: orders-0, topic_cluster: cordwood, dir: /0}
            exp_annotations:
              summary: Volume /0 of shop/orders-0 is out of service.
              runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodvolumefailed
  - name: "VolumeFull: only the full volume fires"
    interval: 1m
    input_series:
      - series: 'cordwood_log_dir_full{namespace="shop", topic_cluster="cordwood", pod="orders-0", dir="/0"}'
        values: 0 1x10
      - series: 'cordwood_log_dir_full{namespace="shop", topic_cluster="cordwood", pod="orders-0", dir="/1"}'
        values: 0x10
    alert_rule_test:
      - {alertname: CordwoodVolumeFull, eval_time: 1m}
      - alertname: CordwoodVolumeFull
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, pod: orders-0, topic_cluster: cordwood, dir: /0}
            exp_annotations:
              summary: Volume /0 of shop/orders-0 is full.
              runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodvolumefull
  - name: "VolumeFillingUp: a filling volume fires; one that retention holds at 90% and a nearly empty one do not"
    interval: 1m
    input_series:
      - series: 'cordwood_log_dir_capacity_bytes{namespace="shop", topic_cluster="cordwood", pod="orders-0", dir="/0"}'
        values: 1000x60
      - series: 'cordwood_log_dir_capacity_bytes{namespace="shop", topic_cluster="cordwood", pod="orders-0", dir="/1"}'
        values: 1000x60
      - series: 'cordwood_log_dir_capacity_bytes{namespace="shop", topic_cluster="cordwood", pod="orders-0", dir="/2"}'
        values: 1000x60
      - series: 'cordwood_log_dir_available_bytes{namespace="shop", topic_cluster="cordwood", pod="orders-0", dir="/0"}'
        values: 200-1x60
      - series: 'cordwood_log_dir_available_bytes{namespace="shop", topic_cluster="cordwood", pod="orders-0", dir="/1"}'
        values: 100x60
      - series: 'cordwood_log_dir_available_bytes{namespace="shop", topic_cluster="cordwood", pod="orders-0", dir="/2"}'
        values: 900-1x60
    alert_rule_test:
      - {alertname: CordwoodVolumeFillingUp, eval_time: 10m}
      - alertname: CordwoodVolumeFillingUp
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, pod: orders-0, topic_cluster: cordwood, dir: /0}
            exp_annotations:
              summary: Volume /0 of shop/orders-0 will be full within a day.
              runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodvolumefillingup
  - name: "TopicStalled: only the stalled Topic fires"
    interval: 1m
    input_series:
      - series: 'cordwood_topic_stalled{namespace="shop", topic="orders"}'
        values: 1x10
      - series: 'cordwood_topic_stalled{namespace="shop", topic="fine"}'
        values: 0x10
    alert_rule_test:
      - {alertname: CordwoodTopicStalled, eval_time: 4m}
      - alertname: CordwoodTopicStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, topic: orders}
            exp_annotations:
              summary: Topic shop/orders needs a person.
              runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodtopicstalled
  - name: "TopicNotReady: a stalled Topic is not reported twice"
    interval: 1m
    input_series:
      - series: 'cordwood_topic_ready{namespace="shop", topic="orders"}'
        values: 0x20
      - series: 'cordwood_topic_stalled{namespace="shop", topic="orders"}'
        values: 0x20
      - series: 'cordwood_topic_ready{namespace="shop", topic="stalled"}'
        values: 0x20
      - series: 'cordwood_topic_stalled{namespace="shop", topic="stalled"}'
        values: 1x20
      - series: 'cordwood_topic_ready{namespace="shop", topic="fine"}'
        values: 1x20
    alert_rule_test:
      - {alertname: CordwoodTopicNotReady, eval_time: 14m}
      - alertname: CordwoodTopicNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, topic: orders}
            exp_annotations:
              summary: Topic shop/orders is not ready.
              runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodtopicnotready
  - name: "ReplicaFault: one alert for each daemon and topic"
    interval: 1m
    input_series:
      - series: 'cordwood_partition_fault{namespace="shop", topic_cluster="cordwood", pod="orders-0", topic="orders", partition="0"}'
        values: 1x10
      - series: 'cordwood_partition_fault{namespace="shop", topic_cluster="cordwood", pod="orders-0", topic="orders", partition="1"}'
        values: 1x10
      - series: 'cordwood_partition_fault{namespace="shop", topic_cluster="cordwood", pod="orders-1", topic="orders", partition="0"}'
        values: 0x10
    alert_rule_test:
      - {alertname: CordwoodReplicaFault, eval_time: 4m}
      - alertname: CordwoodReplicaFault
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, pod: orders-0, topic: orders}
            exp_annotations:
              summary: Daemon shop/orders-0 has a faulty replica of orders.
              runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodreplicafault
  - name: "UnderReplicated: only a leader's view counts"
    interval: 1m
    input_series:
      - series: 'cordwood_partition_replicas{namespace="shop", topic_cluster="cordwood", pod="orders-0", topic="orders", partition="0"}'
        values: 3x20
      - series: 'cordwood_partition_in_sync_replicas{namespace="shop", topic_cluster="cordwood", pod="orders-0", topic="orders", partition="0"}'
        values: 2x20
      - series: 'cordwood_partition_leader{namespace="shop", topic_cluster="cordwood", pod="orders-0", topic="orders", partition="0"}'
        values: 1x20
      - series: 'cordwood_partition_replicas{namespace="shop", topic_cluster="cordwood", pod="other-1", topic="other", partition="0"}'
        values: 3x20
      - series: 'cordwood_partition_in_sync_replicas{namespace="shop", topic_cluster="cordwood", pod="other-1", topic="other", partition="0"}'
        values: 0x20
      - series: 'cordwood_partition_leader{namespace="shop", topic_cluster="cordwood", pod="other-1", topic="other", partition="0"}'
        values: 0x20
    alert_rule_test:
      - {alertname: CordwoodUnderReplicated, eval_time: 14m}
      - alertname: CordwoodUnderReplicated
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, topic: orders, topic_cluster: cordwood}
            exp_annotations:
              summary: Topic shop/orders has replicas that are not in sync.
              runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodunderreplicated
  - name: "ReplicaFallingBehind: growing lag fires; a replica that is catching up does not"
    interval: 1m
    input_series:
      - series: 'cordwood_replica_lag_records{namespace="shop", topic_cluster="cordwood", pod="orders-0", topic="orders", partition="0", follower="orders-1"}'
        values: 2000+500x30
      - series: 'cordwood_replica_lag_records{namespace="shop", topic_cluster="cordwood", pod="orders-0", topic="orders", partition="0", follower="orders-2"}'
        values: 90000-500x30
    alert_rule_test:
      - {alertname: CordwoodReplicaFallingBehind, eval_time: 9m}
      - alertname: CordwoodReplicaFallingBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, topic: orders, topic_cluster: cordwood, follower: orders-1}
            exp_annotations:
              summary: Daemon shop/orders-1 is falling further behind on orders.
              runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodreplicafallingbehind
  - name: "FrequentElections: flapping fires; a rolling restart does not"
    interval: 1m
    input_series:
      - series: 'cordwood_partition_elections_total{namespace="shop", topic_cluster="cordwood", pod="orders-0", topic="orders", partition="0"}'
        values: 0+1x20
      - series: 'cordwood_partition_elections_total{namespace="shop", topic_cluster="cordwood", pod="orders-1", topic="orders", partition="0"}'
        values: 0+1x20
      - series: 'cordwood_partition_elections_total{namespace="shop", topic_cluster="cordwood", pod="rolled-0", topic="rolled", partition="0"}'
        values: 0 1 2x20
      - series: 'cordwood_partition_elections_total{namespace="shop", topic_cluster="cordwood", pod="rolled-0", topic="rolled", partition="1"}'
        values: 0 1 2x20
      - series: 'cordwood_partition_elections_total{namespace="shop", topic_cluster="cordwood", pod="rolled-0", topic="rolled", partition="2"}'
        values: 0 1 2x20
      - series: 'cordwood_partition_elections_total{namespace="shop", topic_cluster="cordwood", pod="rolled-0", topic="rolled", partition="3"}'
        values: 0 1 2x20
    alert_rule_test:
      - {alertname: CordwoodFrequentElections, eval_time: 1m}
      - alertname: CordwoodFrequentElections
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, topic: orders, topic_cluster: cordwood}
            exp_annotations:
              summary: A partition of shop/orders keeps changing its leader.
              runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodfrequentelections
  - name: "MoveStuck: a move that stands still fires; slow progress does not"
    interval: 1m
    input_series:
      - series: 'cordwood_topic_replicas_moving{namespace="shop", topic="orders"}'
        values: 4x90
      - series: 'cordwood_topic_replicas_moving{namespace="shop", topic="slow"}'
        values: 4x40 3x50
      - series: 'cordwood_topic_replicas_moving{namespace="shop", topic="idle"}'
        values: 0x90
    alert_rule_test:
      - {alertname: CordwoodMoveStuck, eval_time: 55m}
      - alertname: CordwoodMoveStuck
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, topic: orders}
            exp_annotations:
              summary: No replica move of Topic shop/orders has finished in an hour.
              runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodmovestuck
  - name: "SlowWrites: slow writes fire; long polls do not"
    interval: 1m
    input_series:
      - series: 'cordwood_request_duration_seconds_bucket{namespace="shop", topic_cluster="cordwood", pod="orders-0", api="Produce", le="1"}'
        values: 0+50x40
      - series: 'cordwood_request_duration_seconds_bucket{namespace="shop", topic_cluster="cordwood", pod="orders-0", api="Produce", le="5"}'
        values: 0+100x40
      - series: 'cordwood_request_duration_seconds_bucket{namespace="shop", topic_cluster="cordwood", pod="orders-0", api="Produce", le="+Inf"}'
        values: 0+100x40
      - series: 'cordwood_request_duration_seconds_bucket{namespace="shop", topic_cluster="cordwood", pod="orders-1", api="Produce", le="1"}'
        values: 0+100x40
      - series: 'cordwood_request_duration_seconds_bucket{namespace="shop", topic_cluster="cordwood", pod="orders-1", api="Produce", le="5"}'
        values: 0+100x40
      - series: 'cordwood_request_duration_seconds_bucket{namespace="shop", topic_cluster="cordwood", pod="orders-1", api="Produce", le="+Inf"}'
        values: 0+100x40
      - series: 'cordwood_request_duration_seconds_bucket{namespace="shop", topic_cluster="cordwood", pod="orders-1", api="Fetch", le="1"}'
        values: 0+0x40
      - series: 'cordwood_request_duration_seconds_bucket{namespace="shop", topic_cluster="cordwood", pod="orders-1", api="Fetch", le="5"}'
        values: 0+100x40
      - series: 'cordwood_request_duration_seconds_bucket{namespace="shop", topic_cluster="cordwood", pod="orders-1", api="Fetch", le="+Inf"}'
        values: 0+100x40
    alert_rule_test:
      - {alertname: CordwoodSlowWrites, eval_time: 10m}
      - alertname: CordwoodSlowWrites
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, pod: orders-0, topic_cluster: cordwood, api: Produce}
            exp_annotations:
              summary: The slowest 1% of writes to shop/orders-0 take over a second.
              runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodslowwrites
  - name: "ConsumerLagGrowing: a stopped group fires; one that keeps up or catches up does not"
    interval: 1m
    input_series:
      - series: 'cordwood_partition_high_watermark{namespace="shop", topic_cluster="cordwood", pod="orders-0", topic="orders", partition="0"}'
        values: 100000+100x60
      - series: 'cordwood_partition_high_watermark{namespace="shop", topic_cluster="cordwood", pod="orders-1", topic="orders", partition="0"}'
        values: 99990+100x60
      - series: 'cordwood_group_committed_offset{namespace="shop", topic_cluster="cordwood", pod="offsets-0", topic="orders", partition="0", group="billing"}'
        values: 90000x60
      - series: 'cordwood_group_committed_offset{namespace="shop", topic_cluster="cordwood", pod="offsets-0", topic="orders", partition="0", group="steady"}'
        values: 99995+100x60
      - series: 'cordwood_group_committed_offset{namespace="shop", topic_cluster="cordwood", pod="offsets-0", topic="orders", partition="0", group="replay"}'
        values: 0+1000x60
    alert_rule_test:
      - {alertname: CordwoodConsumerLagGrowing, eval_time: 25m}
      - alertname: CordwoodConsumerLagGrowing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, topic: orders, topic_cluster: cordwood, group: billing}
            exp_annotations:
              summary: Group billing is falling further behind on shop/orders.
              runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodconsumerlaggrowing
    promql_expr_test:
      - expr: sum by (group) (cordwood:group_lag_records:topic)
        eval_time: 10m
        exp_samples:
          - {labels: '{group="billing"}', value: 11000}
          - {labels: '{group="steady"}', value: 5}
          - {labels: '{group="replay"}', value: 91000}
  - name: "DaemonDown: a daemon that stays down fires; a restart does not"
    interval: 1m
    input_series:
      - series: 'up{job="cordwood-daemon", namespace="shop", pod="orders-0"}'
        values: 0x10
      - series: 'up{job="cordwood-daemon", namespace="shop", pod="orders-1"}'
        values: 1 1 1 1 0 0 0 1x5
    alert_rule_test:
      - {alertname: CordwoodDaemonDown, eval_time: 4m}
      - alertname: CordwoodDaemonDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, pod: orders-0, job: cordwood-daemon}
            exp_annotations:
              summary: Daemon shop/orders-0 does not answer.
              runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwooddaemondown
  - name: "OperatorDown: fires once the last replica has gone"
    interval: 1m
    input_series:
      - series: 'up{job="cordwood-operator", pod="a"}'
        values: 0x40
      - series: 'up{job="cordwood-operator", pod="b"}'
        values: 1x15 0x25
    alert_rule_test:
      - {alertname: CordwoodOperatorDown, eval_time: 20m}
      - alertname: CordwoodOperatorDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No Cordwood operator answers.
              runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodoperatordown
  - name: "ReconcileErrors: lasting errors fire; another operator's do not"
    interval: 1m
    input_series:
      - series: 'controller_runtime_reconcile_errors_total{job="cordwood-operator", controller="topic"}'
        values: 0+1x30
      - series: 'controller_runtime_reconcile_errors_total{job="other", controller="other"}'
        values: 0+1x30
    alert_rule_test:
      - {alertname: CordwoodReconcileErrors, eval_time: 10m}
      - alertname: CordwoodReconcileErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, controller: topic}
            exp_annotations:
              summary: The topic controller of the Cordwood operator keeps failing.
              runbook_url: https://github.com/cordwood-io/cordwood/blob/main/docs/runbooks.md#cordwoodreconcileerrors
