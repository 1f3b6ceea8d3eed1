# A worker with no CANN, for `--arch host`. It also runs the monitor and the client's commands.
#   docker build -f docker/plain.Dockerfile -t ascend-farm .
ARG BASE_IMAGE=python:3.11-slim-bookworm
FROM $BASE_IMAGE

RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ make cmake ninja-build tini \
    && rm -rf /var/lib/apt/lists/*

# What the operator sets' own setup.py files import.
ARG PYTHON_PACKAGES=""
COPY pyproject.toml README.md /src/
COPY farm /src/farm
COPY tasks /src/tasks
RUN python3 -m venv /opt/ascend-farm \
    && /opt/ascend-farm/bin/pip install --no-cache-dir /src $PYTHON_PACKAGES \
    && rm -rf /src

# The user's own group, not root's. Kubernetes needs numbers to see that this is not root.
RUN groupadd --gid 10001 farm \
    && useradd --uid 10001 --gid farm --create-home --home-dir /var/lib/ascend-farm farm
COPY docker/entrypoint.sh /usr/local/bin/farm-entrypoint
ENV PATH=/opt/ascend-farm/bin:$PATH FARM_HOME=/var/lib/ascend-farm
USER 10001:10001
WORKDIR /var/lib/ascend-farm
VOLUME /var/lib/ascend-farm

# tini passes SIGTERM on, which drains a worker, and reaps what killed tools leave.
ENTRYPOINT ["tini", "--", "bash", "/usr/local/bin/farm-entrypoint"]
CMD ["worker", "--health-port", "8080"]
