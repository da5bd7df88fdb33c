# The operator and its CRDs. Topics go in an Application of their own, which cannot sync before the CRDs exist.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: cordwood
  namespace: argocd
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
    # The API server fills in defaults inside the admission policies, which only its own diff accounts for.
    argocd.argoproj.io/compare-options: ServerSideDiff=true
spec:
  project: default
  source:
    repoURL: https://github.com/cordwood-io/cordwood
    targetRevision: main
    path: charts/cordwood
    helm:
      valuesObject:
        image: registry.example.com/cordwood:v1
  destination:
    server: https://kubernetes.default.svc
    namespace: cordwood-system
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
