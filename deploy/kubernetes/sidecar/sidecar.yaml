apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      # As an init container that restarts, baton starts before the application and
      # gets SIGTERM, which closes its listener, only after the application has ended.
      initContainers:
        - name: baton
          image: ghcr.io/baton/baton:v0.1.0
          restartPolicy: Always
          envFrom:
            - configMapRef:
                name: baton
          env:
            - name: BATON_LISTEN
              value: 127.0.0.1:6379
          ports:
            - {name: baton-health, containerPort: 8888}
            - {name: baton-metrics, containerPort: 9101}
          # No probe asks /readyz: an outage of Redis would then keep the application
          # from starting, or take it out of its Service.
          startupProbe:
            httpGet: {path: /healthz, port: baton-health}
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: baton-health}
          # No CPU limit: a throttled baton can miss the 100 ms of notice that a failover gives.
          resources:
            requests: {cpu: 50m, memory: 32Mi}
          # No runAsUser, so that OpenShift may choose one.
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - {name: baton-secrets, mountPath: /etc/baton, readOnly: true}
      volumes:
        - name: baton-secrets
          secret: {secretName: baton, optional: true}
