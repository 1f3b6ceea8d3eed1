"""What one pool process does when a message wakes it: get room or a device, claim a task, and run it."""

from __future__ import annotations

import contextlib
import logging
import os
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from farm.ledger import Ledger, WorkerSetAside
from farm.ledger.fleet import device_id
from farm.ledger.records import Claim, Result, Setback
from farm.scheduling import policy
from farm.settings import Settings
from farm.store.urls import open_store
from farm.worker.capacity import is_short_of_memory
from farm.worker.device_picker import DevicePicker
from farm.worker.execute import Announcing, Executor
from farm.worker.toolchains import Toolchains
from tasks import registry
from tasks.ascend.devices.discover import discover
from tasks.core.device import Device
from tasks.core.model import Model
from tasks.core.status import Status
from tasks.errors import FarmError

LOG_FORMAT = "%(asctime)s %(message)s"
DEVICES_FILE = "devices.json"
TASKS_FOLDER = "tasks"

logger = logging.getLogger("farm.worker")

_PAUSE_SECONDS = 0.2
# Also how long a drain, or another queue, may have to wait for its turn.
_ONE_WAKE_SECONDS = 0.25
_DEVICE_RETRY_SECONDS = 1.0
_SET_ASIDE_SECONDS = 1.0


class LaneConfig(Model):
    """The settings of one lane. A lane is one Celery worker: the compile slots, or the devices of one SoC."""

    worker: str
    supervisor: int
    broker: str
    store: str
    home: Path
    folder: Path
    lease_seconds: float
    toolchains: Toolchains
    queues: dict[str, str]
    """Queue -> the toolchain that serves it."""
    size: int
    soc: str | None = None
    named_devices: tuple[str, ...] = ()
    mind_memory: bool = False
    quiet: bool = False


def _end_this_process() -> None:
    """Free a slot whose task cannot be interrupted. Celery starts another process in its place."""
    logger.warning("a task does not stop, so its slot's process is replaced")
    os._exit(1)


class Slot:
    def __init__(self, config: LaneConfig, announcing: Announcing = contextlib.nullcontext) -> None:
        self._config = config
        self._settings = Settings.load(home=config.home)
        self._ledger = Ledger(config.broker, timeout=max(config.lease_seconds, 10))
        store = open_store(config.store, self._settings)
        scratch = config.folder / TASKS_FOLDER
        self._executor = Executor(
            config.worker,
            self._ledger,
            store,
            config.toolchains,
            scratch,
            config.lease_seconds,
            _end_this_process,
            announcing,
        )
        devices_file, locks = config.folder / DEVICES_FILE, self._settings.device_locks
        self._picker = DevicePicker(self._ledger, config.worker, config.soc, config.queues, devices_file, locks)

    def wake(self, queue: str) -> None:
        """Run a task of the queue. If none can be claimed now, reconciling sends another message."""
        try:
            if self._config.soc:
                self._run_on_a_device(queue)
            else:
                self._run_in_a_slot(queue)
        except WorkerSetAside:
            time.sleep(_SET_ASIDE_SECONDS)
        except FarmError as error:
            logger.warning("%s", error)
            time.sleep(_PAUSE_SECONDS)

    def _run_in_a_slot(self, queue: str) -> None:
        """Run a task, and after a very short one the next: a trip through Celery would take as long as it did."""
        until = time.monotonic() + _ONE_WAKE_SECONDS
        # Removing a folder waits for the disk, so the next task runs meanwhile.
        with ThreadPoolExecutor(1) as tidier:
            while self._has_room() and (claim := self._claim(queue)):
                self._executor.execute(claim, self._config.queues[queue], tidy=tidier.submit)
                if time.monotonic() > until:
                    return

    def _has_room(self) -> bool:
        """Whether there is enough memory to start a task.

        With nothing of this worker's running, no memory would come free by waiting.
        """
        if self._config.mind_memory and is_short_of_memory() and os.listdir(self._executor.scratch):
            time.sleep(_PAUSE_SECONDS)
            return False
        return True

    def _claim(self, queue: str, device: str = "") -> Claim | None:
        return self._ledger.claim(queue, self._config.worker, self._config.lease_seconds, device)

    def _run_on_a_device(self, queue: str) -> None:
        with contextlib.closing(self._picker.choices(queue)) as choices:
            for devices in choices:
                if claim := self._claim(queue, device_id(socket.gethostname(), *devices)):
                    return self._run_if_fit(claim, devices, self._config.queues[queue])
        return time.sleep(_PAUSE_SECONDS)

    def _run_if_fit(self, claim: Claim, devices: Sequence[Device], toolchain: str) -> None:
        """Run a task if its devices are fit for it.

        They are asked again, since their last check may be seconds old.
        """
        env = next(iter(self._config.toolchains.probed.values())).env
        found = {one.logical_id: one for one in discover(env, self._config.named_devices).devices}
        gone = {"usable": False, "reason": "npu-smi no longer lists it"}
        now = [found.get(one.logical_id) or one.model_copy(update=gone) for one in devices]
        worst = max(now, key=lambda one: (not one.usable, bool(one.pids)))
        if not worst.usable:
            why = f"device {worst.logical_id} is unusable: {worst.reason}"
        elif worst.pids and registry.stage(claim.task.info.stage).needs_idle_device:
            why = f"process {worst.pids[0]}, which is not the farm's, is on device {worst.logical_id}"
            if self._has_waited_in_vain(claim):
                self._ledger.commit(claim, Result(status=Status.SKIPPED_NO_NPU, error=f"no free device: {why}"))
                return
        else:
            return self._executor.execute(claim, toolchain, *now)
        self._ledger.give_back(claim, Setback(kind="wait", why=why, delay=_DEVICE_RETRY_SECONDS))

    def _has_waited_in_vain(self, claim: Claim) -> bool:
        """Whether a task should stop waiting for a device.

        It should not while another matching device is free, or is only busy with the farm's own work.
        """
        state, header = claim.task.state, claim.header
        if not state.blocked or (state.started or 0) - state.blocked <= (header.device_wait or header.timeout):
            return False
        ours = {name for task in self._ledger.running() for name in task.state.devices}
        others = policy.other_devices(state, self._ledger.fleet.workers())
        return all(device.pids and name not in ours for name, device in others.items())
