apiVersion: apps/v1
kind: Deployment
metadata:
  name: baton
  labels:
    app.kubernetes.io/name: baton
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: baton
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: baton
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The preStop sleep, baton's 25 s drain and 5 s to spare.
      terminationGracePeriodSeconds: 35
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: baton
      containers:
        - name: baton
          image: ghcr.io/baton/baton:v0.1.0
          envFrom:
            - configMapRef:
                name: baton
          ports:
            - {name: redis, containerPort: 6379}
            - {name: health, containerPort: 8888}
            - {name: metrics, containerPort: 9101}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 3
          # SIGTERM closes the listener, so wait until the Service sends no more clients.
          lifecycle:
            preStop:
              sleep:
                seconds: 5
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
