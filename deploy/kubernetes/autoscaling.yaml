apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: monitor
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: monitor}
  endpoints:
    - port: http
      path: /metrics
      interval: 15s
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: compile-workers
spec:
  scaleTargetRef:
    name: compile-workers
  # Never 0: a submitter needs a worker's platform to look up the cache.
  minReplicaCount: 1
  maxReplicaCount: 20
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 300
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        # Running tasks count, or a busy fleet with an empty queue would shrink. `max`, as two monitors may overlap.
        query: max(farm_build_backlog{namespace="ascend-farm"}) + max(farm_build_running{namespace="ascend-farm"})
        # The slots of one pod.
        threshold: "8"
        # With no metrics, keep the present size.
        ignoreNullValues: "false"
