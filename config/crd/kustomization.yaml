# What outlives the operator: the CRDs, and the policy that refuses misspelt fields and bad config values.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- bases/cordwood.io_daemons.yaml
- bases/cordwood.io_partitions.yaml
- bases/cordwood.io_topicclusters.yaml
- bases/cordwood.io_topicusers.yaml
- bases/cordwood.io_topics.yaml
- policy.yaml
