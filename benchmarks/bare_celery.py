"""The baseline for task rate: a Celery task that only starts a process, under the farm's own Celery settings."""

from __future__ import annotations

import os
import subprocess

import redis
from celery import Celery

app = Celery("bare", broker=os.environ.get("FARM_BROKER"))
app.conf.update(task_ignore_result=True, worker_disable_prefetch=True, worker_prefetch_multiplier=1)
_counter = redis.Redis.from_url(os.environ.get("FARM_BROKER", "redis://"))


@app.task(name="start")  # type: ignore[untyped-decorator]
def start(argv: list[str]) -> None:
    subprocess.run(argv, check=True)
    _counter.incr("bare:done")
