# What the pods of the monitor and of both kinds of worker share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      labels:
        ascend-farm/broker-access: "true"
    spec:
      # Workers run submitters' code, which must not get the cluster's API.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: farm
          envFrom:
            - configMapRef: {name: farm}
          env:
            - {name: REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: farm, key: REDIS_PASSWORD}}}
            - {name: FARM_BROKER, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0"}
            - {name: AWS_ACCESS_KEY_ID, valueFrom: {secretKeyRef: {name: farm, key: AWS_ACCESS_KEY_ID}}}
            - {name: AWS_SECRET_ACCESS_KEY, valueFrom: {secretKeyRef: {name: farm, key: AWS_SECRET_ACCESS_KEY}}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/ascend-farm}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
