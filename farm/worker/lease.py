"""Holds a claimed task's lease while it runs."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from farm.ledger import Ledger
from farm.ledger.records import Claim
from farm.store.deadline import stopped_by
from tasks.core.log import CappedLog
from tasks.errors import FarmError, Unreachable

_LIVE_LOG_BYTES = 32 * 1024
# Also how soon a cancel reaches the tool.
_RENEW_SECONDS = 0.5
_UNWIND_SECONDS = 10
_TICK_SECONDS = 0.05


class Lease(threading.Event):
    """An event that is set once the task is no longer this worker's. A broker that is down does not set it.

    Whatever waits for a tool, the store or the broker has its own deadline, and keeps asking this event. So a task
    that stops asking is stuck somewhere else.
    """

    def __init__(self) -> None:
        super().__init__()
        self.asked = time.monotonic()

    def is_set(self) -> bool:
        self.asked = time.monotonic()
        return super().is_set()

    def wait(self, timeout: float | None = None) -> bool:
        self.asked = time.monotonic()
        return super().wait(timeout)


@dataclass(frozen=True)
class Watchdog:
    """What to do about a task that hangs outside its tools, as on a dead mount that holds the toolchain."""

    seconds: float
    """How long the task may go without a tool or the store."""
    give_back: Callable[[Unreachable], None]
    free_slot: Callable[[], None]
    """Called if the task goes on although it is no longer this worker's."""


class _LateStarter:
    """Gives an action a thread only once it is due. Many tasks end before their first renewal."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._due: dict[Callable[[], None], float] = {}
        self._is_watching = False

    @contextlib.contextmanager
    def starting(self, action: Callable[[], None], seconds: float) -> Iterator[None]:
        with self._lock:
            self._due[action] = time.monotonic() + seconds
            if not self._is_watching:
                threading.Thread(target=self._watch, daemon=True).start()
                self._is_watching = True
        try:
            yield
        finally:
            with self._lock:
                self._due.pop(action, None)

    def _watch(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                for action in [action for action, at in self._due.items() if at < time.monotonic() + _TICK_SECONDS]:
                    with contextlib.suppress(RuntimeError):  # The host has no thread to spare. The next tick may.
                        threading.Thread(target=action, daemon=True).start()
                        del self._due[action]
                if not self._due:
                    self._is_watching = False
                    return


_starter = _LateStarter()
os.register_at_fork(after_in_child=_starter.__init__)  # type: ignore[misc]


@contextlib.contextmanager
def holding(
    ledger: Ledger,
    claim: Claim,
    seconds: float,
    log: CappedLog,
    lost: Lease | None = None,
    watchdog: Watchdog | None = None,
) -> Iterator[Lease]:
    """Keep renewing a task's lease while the task makes progress. Losing it ends this thread's waits for the store."""
    lease, done = lost or Lease(), threading.Event()
    interval = min(_RENEW_SECONDS, seconds / 3)

    def renew() -> None:
        published, pause = 0, 0.0
        while not done.wait(pause):
            pause = interval
            written, tail = log.tail(_LIVE_LOG_BYTES)
            with contextlib.suppress(Unreachable):
                if not ledger.renew(claim, seconds, b"%d:%s" % (written, tail) if written > published else b""):
                    break
                published = written
            if watchdog and time.monotonic() - lease.asked > watchdog.seconds:
                why = f"the worker hung for {watchdog.seconds:g} s outside any tool. Check its disks and mounts."
                with contextlib.suppress(FarmError):
                    watchdog.give_back(Unreachable(why))
                break
        else:
            return
        lease.set()
        if watchdog and not done.wait(_UNWIND_SECONDS):
            watchdog.free_slot()

    try:
        with _starter.starting(renew, interval), stopped_by(lease):
            yield lease
    finally:
        done.set()
