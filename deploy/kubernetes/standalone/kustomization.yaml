# baton behind a Service of its own. It takes its settings from a ConfigMap named
# baton, which you supply. Needs Kubernetes 1.30.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
