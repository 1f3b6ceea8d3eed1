apiVersion: apps/v1
kind: Deployment
metadata:
  name: monitor
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: monitor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: monitor}
    spec:
      containers:
        - name: farm
          image: ascend-farm
          args: [monitor, --host, 0.0.0.0, --port, "9464"]
          env:
            - {name: FARM_MONITOR_TOKEN, valueFrom: {secretKeyRef: {name: farm, key: FARM_MONITOR_TOKEN}}}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          ports:
            - {name: http, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            initialDelaySeconds: 15
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
---
apiVersion: v1
kind: Service
metadata:
  name: monitor
  labels: {app.kubernetes.io/name: monitor}
spec:
  selector: {app.kubernetes.io/name: monitor}
  ports:
    - {name: http, port: 9464, targetPort: http}
