"""The worker that a local build brings along, with that build's own PATH."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator

from farm.settings import Settings
from farm.worker.supervisor import Supervisor
from farm.worker.toolchains import Toolchains
from tasks.errors import FarmError

_MAX_LANE_FAILURES = 5
_MAX_LOG_BYTES = 2**20


@contextlib.contextmanager
def local_worker(
    settings: Settings, broker: str, store: str, toolchains: Toolchains, *, pool: str, slots: int | None, devices: bool
) -> Iterator[Callable[[], None]]:
    """Gives a function that raises if the worker has broken down, so that no one waits for it in vain."""
    log = settings.home / "worker.log"
    with log.open("wb" if log.exists() and log.stat().st_size > _MAX_LOG_BYTES else "ab") as output:
        asked = os.environ.get("FARM_DEVICES", "").lower().split()
        named = asked if devices and asked != ["none"] else None
        supervisor = Supervisor(settings, broker, store, toolchains, slots, named, pool=pool, output=output)
        thread = threading.Thread(target=supervisor.run, daemon=True)

        def check() -> None:
            if not thread.is_alive() or supervisor.lanes.failures >= _MAX_LANE_FAILURES:
                raise FarmError(f"the local worker keeps stopping. Its log is {log}.")

        thread.start()
        try:
            yield check
        finally:
            supervisor.halt.set()
            thread.join()
