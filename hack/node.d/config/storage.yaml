# XFS, which can grow while mounted. It needs 300Mi, and a smaller claim gets that much.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
provisioner: cordwood.io/local-node
parameters: {fsType: xfs}
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
---
# ext4, from 8Mi up and with a lost+found. It cannot grow.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: fixed
provisioner: cordwood.io/local-node
parameters: {fsType: ext4}
volumeBindingMode: WaitForFirstConsumer
