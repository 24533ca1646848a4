# Three proxies that may not share a node leave no room for a fourth on three
# nodes, and the default of 25% rounds down to none that may be stopped first.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: argocd-redis-ha-haproxy}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: argocd-redis-ha-haproxy
      spec:
        strategy:
          type: RollingUpdate
          rollingUpdate:
            maxUnavailable: 1
