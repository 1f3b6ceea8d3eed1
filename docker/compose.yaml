# A whole farm on one host, which other hosts can join. See docs/operations.md.
name: ascend-farm

x-farm: &farm
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis: {condition: service_healthy}
    s3: {condition: service_healthy}

x-settings: &settings
  FARM_BROKER: redis://:${REDIS_PASSWORD:?set it in docker/.env}@redis:6379/0
  FARM_STORE: s3://farm/store?endpoint=http://${PUBLIC_ADDRESS:-s3}:8333
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?set it in docker/.env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in docker/.env}

x-worker: &worker
  <<: *farm
  command: [worker, --health-port, "8080", --devices, none]
  environment:
    <<: *settings
    FARM_SLOTS: ${FARM_SLOTS:-}
  # Stopping drains. This outlasts the default limit of 600 s for one tool run.
  stop_grace_period: 15m
  healthcheck:
    test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8080); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
    interval: 15s
    start_period: 60s

x-plain-image: &plain-image
  build: {context: .., dockerfile: docker/plain.Dockerfile}

x-cann-image: &cann-image
  build:
    context: ..
    dockerfile: docker/cann.Dockerfile
    args:
      BASE_IMAGE: ${CANN_IMAGE:-quay.io/ascend/cann:9.0.0-910b-ubuntu22.04-py3.11}
      PYTHON_PACKAGES: ${CANN_PYTHON_PACKAGES:-}

services:
  redis:
    image: redis:7.4
    restart: unless-stopped
    # The ledger is no cache: nothing may be evicted, and it must outlive a restart.
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction, --requirepass, "${REDIS_PASSWORD:?set it in docker/.env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in docker/.env}
    ports: ["${PUBLIC_ADDRESS:-127.0.0.1}:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 60s

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Its master, volume and filer ports ask for no password, so they stay inside the container.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?set it in docker/.env}
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in docker/.env}
    ports: ["${PUBLIC_ADDRESS:-127.0.0.1}:8333:8333"]
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 60s

  worker:
    <<: [*worker, *plain-image]

  cann-worker:
    <<: [*worker, *cann-image]
    profiles: [cann]

  npu-worker:
    <<: [*worker, *cann-image]
    profiles: [npu]
    command: [worker, --health-port, "8080", --slots, "0"]
    environment:
      <<: *settings
      # A container has a /dev/shm of its own, where no other worker would see its locks.
      FARM_DEVICE_LOCKS: /run/device-locks
    # The group that owns the host's /dev/davinci*, which is usually HwHiAiUser.
    group_add: ["${NPU_GROUP:-1000}"]
    devices: ["${NPU_DEVICE:-/dev/davinci0}", /dev/davinci_manager, /dev/devmm_svm, /dev/hisi_hdc]
    volumes:
      - ${DEVICE_LOCKS:-device-locks}:/run/device-locks
      - /usr/local/dcmi:/usr/local/dcmi:ro
      - /usr/local/bin/npu-smi:/usr/local/bin/npu-smi:ro
      - /usr/local/Ascend/driver/lib64:/usr/local/Ascend/driver/lib64:ro
      - /usr/local/Ascend/driver/version.info:/usr/local/Ascend/driver/version.info:ro
      - /etc/ascend_install.info:/etc/ascend_install.info:ro

  monitor:
    <<: [*farm, *plain-image]
    command: [monitor, --host, 0.0.0.0, --port, "9464"]
    environment:
      <<: *settings
      FARM_MONITOR_TOKEN: ${FARM_MONITOR_TOKEN:?set it in docker/.env}
      # A bucket has no size of its own, so without this FarmStoreFilling never fires.
      FARM_STORE_CAPACITY_GB: ${FARM_STORE_CAPACITY_GB:-300}
    ports: ["${PUBLIC_ADDRESS:-127.0.0.1}:9464:9464"]
    healthcheck:
      test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9464); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
      interval: 15s

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    # It has no password, so it is never published beyond loopback.
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["../deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in docker/.env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["${PUBLIC_ADDRESS:-127.0.0.1}:3000:3000"]
    volumes:
      - ../deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ../deploy/grafana/dashboards:/var/lib/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  redis:
  s3:
  prometheus:
  grafana:
  # A plain volume would be root's, and the workers are not root.
  device-locks:
    driver_opts: {type: tmpfs, device: tmpfs, o: "size=1m,mode=1777"}
