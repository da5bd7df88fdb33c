apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cordwood-system
resources:
- manager.yaml
configMapGenerator:
- name: cordwood-defaults
  files: [defaults.yaml]
