# Kubernetes' view, edit and admin roles take these in. Partitions and Daemons are for programs to write.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cordwood-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [cordwood.io]
  resources: [topics, topicclusters, topicusers, partitions, daemons]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cordwood-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [cordwood.io]
  resources: [topics, topicclusters, topicusers]
  verbs: [create, update, patch, delete, deletecollection]
