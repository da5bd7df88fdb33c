apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: cordwood-operator
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: cordwood-operator
  podMetricsEndpoints:
    - port: metrics
      # A Topic's series keep the Topic's namespace, not the operator's.
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: cordwood-operator}
