# For clusters that run the Prometheus Operator, and Grafana with its dashboard sidecar. See docs/monitoring.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cordwood-system
resources:
  - podmonitor-daemons.yaml
  - podmonitor-operator.yaml
  - rules.yaml
configMapGenerator:
  - name: cordwood-dashboard
    files: [cordwood.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
