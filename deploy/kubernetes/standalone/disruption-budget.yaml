apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: baton
  labels:
    app.kubernetes.io/name: baton
spec:
  maxUnavailable: 1
  # With no master every baton is unready, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: baton
