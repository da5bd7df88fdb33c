# One team's Topics. Point the source at your own repository.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop-topics
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://github.com/cordwood-io/cordwood
    targetRevision: main
    path: config/samples
  destination:
    server: https://kubernetes.default.svc
    namespace: shop
  syncPolicy:
    # Pruning a Topic keeps its volumes, unless it says whenDeleted: Delete.
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, SkipDryRunOnMissingResource=true]
    # The first attempt may come before the CRDs, and Argo CD does not try a failed commit again by itself.
    retry:
      limit: 10
      backoff: {duration: 10s, factor: 2, maxDuration: 3m}
