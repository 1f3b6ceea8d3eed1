apiVersion: batch/v1
kind: CronJob
metadata:
  name: gc
spec:
  schedule: 0 3 * * *
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        metadata:
          labels:
            ascend-farm/broker-access: "true"
        spec:
          restartPolicy: OnFailure
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: farm
              image: ascend-farm
              args: [gc, --max-size, 200G, --max-age, 30d]
              envFrom:
                - configMapRef: {name: farm}
                - secretRef: {name: farm}
              env:
                - {name: FARM_BROKER, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0"}
              resources:
                requests: {cpu: 500m, memory: 1Gi}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
