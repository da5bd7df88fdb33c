apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: cordwood-daemons
spec:
  namespaceSelector:
    any: true
  selector:
    matchExpressions:
      - {key: cordwood.io/topic, operator: Exists}
  podMetricsEndpoints:
    - port: metrics
      relabelings:
        # The rules and the dashboard rely on these labels. "cluster" is left to mean the Kubernetes cluster.
        - {action: replace, targetLabel: job, replacement: cordwood-daemon}
        - {action: replace, targetLabel: topic_cluster, sourceLabels: [__meta_kubernetes_pod_label_cordwood_io_cluster]}
