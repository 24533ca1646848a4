# Adds baton to each Deployment labelled baton=sidecar. It takes its settings from
# a ConfigMap named baton, which you supply. Needs Kubernetes 1.29.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, labelSelector: baton=sidecar}
    path: sidecar.yaml
