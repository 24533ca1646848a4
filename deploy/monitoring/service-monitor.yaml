# The Service of deploy/kubernetes/standalone, or of Argo CD's plain manifests.
# Each has only one of the two ports.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: baton
spec:
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [baton, argocd-redis-ha-haproxy]}
  endpoints:
    - {port: metrics, interval: 15s}
    - {port: http-exporter-port, interval: 15s}
---
# The Service of the redis-ha chart, alone or within the argo-cd chart.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: baton-redis-ha
spec:
  selector:
    matchLabels: {app: redis-ha, component: haproxy}
  endpoints:
    - {port: http-exporter-port, interval: 15s}
