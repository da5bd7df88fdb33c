apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cordwood-leader-election
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: cordwood-leader-election
subjects:
- kind: ServiceAccount
  name: cordwood-operator
