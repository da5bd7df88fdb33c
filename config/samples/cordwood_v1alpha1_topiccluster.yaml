# Optional: Topics work without it.
apiVersion: cordwood.io/v1alpha1
kind: TopicCluster
metadata:
  name: cordwood
spec:
  offsets:
    storage:
      size: 1Gi
