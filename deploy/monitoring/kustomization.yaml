# Needs the Prometheus operator. Apply it in baton's namespace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - alerts.yaml
  - service-monitor.yaml
configMapGenerator:
  - name: baton-dashboard
    files: [dashboard.json]
    options:
      disableNameSuffixHash: true
      # The label that Grafana's dashboard sidecar looks for.
      labels: {grafana_dashboard: "1"}
