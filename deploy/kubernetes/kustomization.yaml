# Make the Secret `farm` first, and set the images and the store here or in an overlay. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ascend-farm

resources:
  - namespace.yaml
  - redis.yaml
  - monitor.yaml
  - gc.yaml
  - compile-workers.yaml
  # Needs the Ascend device plugin.
  - npu-workers.yaml
  # Needs KEDA and the Prometheus operator.
  - autoscaling.yaml

images:
  - {name: ascend-farm, newName: registry.example/ascend-farm, newTag: "1"}
  - {name: ascend-farm-cann, newName: registry.example/ascend-farm-cann, newTag: "1"}

configMapGenerator:
  - name: farm
    literals:
      - FARM_STORE=s3://farm/store?endpoint=https://s3.example
      - FARM_BLOB_CACHE_GB=10
      # The bucket's quota. FarmStoreFilling fires at 85% of it, which must be more than gc.yaml keeps.
      - FARM_STORE_CAPACITY_GB=300

patches:
  - target: {kind: Deployment}
    path: farm-pod.patch.yaml
