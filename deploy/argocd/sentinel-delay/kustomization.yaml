# Keeps a deleted pod's Sentinel alive to lead the failover that Redis's preStop hook
# asks it for. 15 s covers a full resync's 5 s delay, and is within the 60 s of grace.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: StatefulSet, name: argocd-redis-ha-server}
    patch: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata:
        name: argocd-redis-ha-server
      spec:
        template:
          spec:
            containers:
              # Kustomize puts the containers that a patch names first. This keeps
              # redis in front, where kubectl exec and kubectl logs look for it.
              - name: redis
              - name: sentinel
                lifecycle:
                  preStop:
                    exec:
                      command: [sleep, "15"]
