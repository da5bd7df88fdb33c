apiVersion: cordwood.io/v1alpha1
kind: Topic
metadata:
  name: orders
spec:
  partitions: 3
  config:
    retention.ms: 7d
    retention.bytes: 128Mi # of each partition
    segment.bytes: 16Mi
  storage:
    size: 1Gi
