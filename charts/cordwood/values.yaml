# The one image of the operator and of every daemon, with a tag or a digest. Empty: this chart's release.
image: ""

# Pull secrets, as [{name: regcred}], for the operator and the daemons. Each must exist in the operator's namespace and
# in every namespace that has Topics.
imagePullSecrets: []

# Defaults for every Topic's spec.pod and spec.storage: taints, quotas, a storage class.
defaults:
  pod: {}
  storage: {}

# Leave user and group ids out of the daemons' pods, for OpenShift to assign.
openshift: false

# Hold the operator, and its rights, to these namespaces. Empty: all.
watchNamespaces: []

# With watchNamespaces: still let the operator read Nodes, whose zones guide the placement of replicas.
readNodes: true

# How many Topics replace their pods at once after the image has changed.
maxConcurrentUpgrades: 3

crds:
  # Install and upgrade the CRDs, the admission policies and the roles for users. An uninstall keeps them all.
  # Set it to false for a second operator in one Kubernetes cluster.
  install: true

# The operator's own pod. Empty values leave what config/manager has.
operator:
  # Replicas elect a leader; the others stand by.
  replicas: 1
  resources: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  labels: {}
  annotations: {}

monitoring:
  # PodMonitors and a PrometheusRule. They need the Prometheus Operator's CRDs.
  enabled: false
  # Labels by which your Prometheus selects them, such as {release: kube-prometheus-stack}.
  labels: {}
  dashboard:
    # A ConfigMap for Grafana's dashboard sidecar.
    enabled: false
    labels:
      grafana_dashboard: "1"
