# It has no `replicas`, which would undo the autoscaler at each apply.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: compile-workers
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: compile-workers}
  template:
    metadata:
      labels: {app.kubernetes.io/name: compile-workers}
    spec:
      # SIGTERM drains. This outlasts the default limit of 600 s for one tool run.
      terminationGracePeriodSeconds: 900
      containers:
        - name: farm
          image: ascend-farm-cann
          args: [worker, --devices, none, --health-host, 0.0.0.0, --health-port, "8080"]
          # The limits give 8 slots, which is the threshold in autoscaling.yaml.
          resources:
            requests: {cpu: "8", memory: 18Gi, ephemeral-storage: 20Gi}
            limits: {cpu: "8", memory: 18Gi}
          ports:
            - {name: health, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
