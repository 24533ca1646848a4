apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-redis-ha-haproxy
spec:
  template:
    spec:
      # The preStop sleep, baton's 25 s drain and 5 s to spare.
      terminationGracePeriodSeconds: 35
      initContainers:
        - {name: config-init, $patch: delete}
      containers:
        - name: haproxy
          image: ghcr.io/baton/baton:v0.1.0
          # The password is AUTH, which the container has already.
          env:
            - name: BATON_SENTINEL
              value: argocd-redis-ha-announce-0,argocd-redis-ha-announce-1,argocd-redis-ha-announce-2
            - name: BATON_MASTER_NAME
              value: argocd
          readinessProbe:
            httpGet:
              path: /readyz
          # SIGTERM closes the listener, so wait until the Service sends no more clients.
          lifecycle:
            preStop:
              sleep:
                seconds: 5
          volumeMounts:
            - {mountPath: /usr/local/etc/haproxy, $patch: delete}
            - {mountPath: /run/haproxy, $patch: delete}
      volumes:
        - {name: config-volume, $patch: delete}
        - {name: shared-socket, $patch: delete}
        - {name: data, $patch: delete}
