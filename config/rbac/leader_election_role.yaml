# What the operator needs in its own namespace: its lease, and its own pod, whose image the daemons run.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cordwood-leader-election
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create, get, update]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [get]
