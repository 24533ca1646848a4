apiVersion: v1
kind: Service
metadata:
  name: baton
  labels:
    app.kubernetes.io/name: baton
spec:
  selector:
    app.kubernetes.io/name: baton
  ports:
    - {name: redis, port: 6379, targetPort: redis}
    - {name: metrics, port: 9101, targetPort: metrics}
