apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- cordwood_v1alpha1_topic.yaml
- cordwood_v1alpha1_topiccluster.yaml
- cordwood_v1alpha1_topicuser.yaml
