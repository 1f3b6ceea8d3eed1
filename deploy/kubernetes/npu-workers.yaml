apiVersion: apps/v1
kind: Deployment
metadata:
  name: npu-workers
spec:
  replicas: 1
  # A new pod could not start while the old one holds the last free chip.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: npu-workers}
  template:
    metadata:
      labels: {app.kubernetes.io/name: npu-workers}
    spec:
      # SIGTERM drains. This outlasts the default limit of 600 s for one tool run.
      terminationGracePeriodSeconds: 900
      securityContext:
        # The group that owns the nodes' /dev/davinci*, which is usually HwHiAiUser.
        supplementalGroups: [1000]
      containers:
        - name: farm
          image: ascend-farm-cann
          args: [worker, --slots, "0", --health-host, 0.0.0.0, --health-port, "8080"]
          # huawei.com/Ascend310P on a 310P, and huawei.com/npu on a 950.
          resources:
            requests: {cpu: "4", memory: 16Gi, huawei.com/Ascend910: 1}
            limits: {memory: 16Gi, huawei.com/Ascend910: 1}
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
          volumeMounts:
            - {name: dcmi, mountPath: /usr/local/dcmi, readOnly: true}
            - {name: npu-smi, mountPath: /usr/local/bin/npu-smi, readOnly: true}
            - {name: driver, mountPath: /usr/local/Ascend/driver/lib64, readOnly: true}
            - {name: driver-version, mountPath: /usr/local/Ascend/driver/version.info, readOnly: true}
            - {name: install-info, mountPath: /etc/ascend_install.info, readOnly: true}
      volumes:
        - {name: dcmi, hostPath: {path: /usr/local/dcmi, type: Directory}}
        - {name: npu-smi, hostPath: {path: /usr/local/bin/npu-smi, type: File}}
        - {name: driver, hostPath: {path: /usr/local/Ascend/driver/lib64, type: Directory}}
        - {name: driver-version, hostPath: {path: /usr/local/Ascend/driver/version.info, type: File}}
        - {name: install-info, hostPath: {path: /etc/ascend_install.info, type: File}}
