# Installs Cordwood. To run another image, for the operator and the daemons alike, add to an overlay:
#   images:
#   - {name: ghcr.io/cordwood-io/cordwood, newName: registry.example.com/cordwood, newTag: v1}
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../crd
- ../rbac
- ../manager
