# Runs baton with settings of its own, and without haproxy.cfg. Needs Kubernetes 1.30.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../rollout
patches:
  - target: {kind: Deployment, name: argocd-redis-ha-haproxy}
    path: deployment.yaml
