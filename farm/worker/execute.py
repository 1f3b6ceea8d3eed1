"""A claimed task's life on a worker: key, cache, run, store, commit."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from farm.ledger import Ledger
from farm.ledger.connection import BrokerUnreachable
from farm.ledger.fleet import WorkerRecord
from farm.ledger.records import Claim, NewTask, Requirement, Result, Setback, Suspicion, Task
from farm.planning.case_reuse import case_key, is_reusable
from farm.planning.contents import Steps
from farm.planning.expansions import expansion_of
from farm.planning.graph import linked, resolve_hits, rows_for
from farm.planning.hits import HitFinder, SetChecker, Wanted
from farm.planning.keys import key_of, step_digest
from farm.scheduling import policy
from farm.scheduling.routing import Choice, Route
from farm.store import BlobLost, Store
from farm.store.deadline import stopped_by, within_deadline
from farm.worker.case_results import CaseResults
from farm.worker.driving import driving
from farm.worker.history import remember
from farm.worker.lease import Lease, Watchdog, holding
from farm.worker.relay import Relay
from farm.worker.scratch import Tidy, at_once, task_folder
from farm.worker.step import ToolKilled, needed_outputs, prepare, run_step, store_outputs, toolchain_for
from farm.worker.toolchains import Toolchains
from farm.wrap.build_tasks import BuildTasks
from tasks import registry
from tasks.core.conditions import ConditionSets, Host, pack_sets
from tasks.core.device import Device
from tasks.core.files import Files
from tasks.core.log import CappedLog
from tasks.core.status import FAILURE, SUCCESS, Status
from tasks.core.toolchain import Platform, Toolchain
from tasks.core.tree import Trees
from tasks.core.workspace import Workspace
from tasks.errors import FarmError, Interrupted, Unreachable
from tasks.plan import Step

T = TypeVar("T")
Announcing = Callable[[Claim], AbstractContextManager[object]]
"""Tells onlookers about a task as it starts and ends."""

logger = logging.getLogger("farm.worker")

# Finished work is worth holding on to while the store or the broker is away.
_STORE_PATIENCE_SECONDS = 30
_BROKER_PATIENCE_SECONDS = 600


class _ToolchainChanged(Unreachable):
    """The worker no longer has a task's platform. That is no sickness: it will offer the new one."""


@dataclass
class Executor:
    worker: str
    ledger: Ledger
    store: Store
    toolchains: Toolchains
    scratch: Path
    lease_seconds: float
    free_slot: Callable[[], None] = lambda: None
    """Ends this process, where that is the way to be rid of a task that hangs."""
    announcing: Announcing = nullcontext

    def __post_init__(self) -> None:
        read = self.store.read
        self.steps, self.trees, self.sets = Steps(read), Trees(read), ConditionSets(read)

    def execute(self, claim: Claim, toolchain: str, *devices: Device, tidy: Tidy = at_once) -> None:
        log = CappedLog()
        root = self.scratch / claim.token
        lost = Lease()
        attempt = _Attempt(self, claim, toolchain, devices, root, log, lost)
        watchdog = Watchdog(claim.header.timeout + 4 * self.store.timeout, attempt.set_back, self.free_slot)
        with (
            self.announcing(claim),
            holding(self.ledger, claim, self.lease_seconds, log, lost, watchdog),
            task_folder(root, tidy),
        ):
            try:
                try:
                    attempt.run()
                except Interrupted:
                    logger.info("%s %s: cancelled, or its lease was lost", claim.task.id, claim.task.label)
                    attempt.keep_log()
                except (FarmError, OSError) as error:
                    attempt.set_back(error)
            except (Unreachable, Interrupted) as error:
                logger.warning("%s: left to its lease: %s", claim.task.id, error)


@dataclass
class _Attempt:
    executor: Executor
    claim: Claim
    toolchain_name: str
    devices: tuple[Device, ...]
    root: Path
    log: CappedLog
    lost: threading.Event

    def __post_init__(self) -> None:
        self.ledger, self.store, self.task = self.executor.ledger, self.executor.store, self.claim.task
        self.needs: list[Task] = []
        self.has_run = False
        self.device = self.devices[0] if self.devices else None

    def run(self) -> None:
        header = self.claim.header
        step = self.executor.steps.of(self.task.info)
        self.needs = self._with_broker(lambda: self.ledger.tasks(self.task.batch, self.task.needs))
        if not all(need.meets_needs for need in self.needs):
            return self._give_back(Setback(kind="wait", why="something that it needs is being made again"))
        needed = needed_outputs(self.needs)
        toolchain, platform = self._toolchain()
        keyed = registry.stage(step.stage).cacheable
        key = key_of(step_digest(step), needed, platform.id, header.structural)

        case = self._case_results(step, platform)
        if case and (earlier := case.earlier_pass(self._hit_finder(toolchain))):
            return self._commit(earlier, hit=True)

        wanted = Wanted(key, platform.id, step.spare, step.unkeyed)
        if failure := self._leaders_failure(step, wanted, toolchain):
            return self._commit(failure)

        use_cache, entry = keyed and step.stage not in header.fresh, ""
        while True:
            verdict, entry = self._begin(key, use_cache, entry)
            if verdict != "cached":
                break
            [hit] = self._hit_finder(toolchain_for(step, toolchain)).find([wanted])
            if hit:
                return self._commit(
                    hit.result, hit=True, expansion=self._expansion(step, hit.result, toolchain, platform)
                )
        if verdict != "run":
            return None

        result, cacheable = self._run(step, needed, toolchain)
        result = result.model_copy(update={"key": key if keyed else None})
        if result.suspect and policy.worth_another_worker(result, self.task.state, self._workers(policy.AWAY_SECONDS)):
            suspicion = Suspicion(why=result.error or "", strike=not case)
            why = f"it failed on {self.executor.worker}: {result.error}"
            return self._give_back(Setback(kind="suspect", why=why, suspicion=suspicion))
        result, cacheable = self._with_broker(lambda: case.judge(result)) if case else (result, keyed and cacheable)
        if self.device and policy.worth_another_device(result, self.task.state, self._workers()):
            return self._give_back(Setback(kind="elsewhere", why=f"failed on {self.task.state.device}: {result.error}"))
        self._with_broker(lambda: remember(self.ledger, self.store, self.task, step, result))
        expand = partial(self._expansion, step, result, toolchain, platform)
        expansion = self._with_broker(expand) if result.status in SUCCESS else []
        return self._commit(result, keyed=keyed, cacheable=cacheable, expansion=expansion)

    def set_back(self, error: Exception) -> None:
        """Give the task back, or end it, after an error that is no fault of the work itself."""
        if isinstance(error, ToolKilled):
            strike = not registry.stage(self.task.info.stage).is_case
            suspicion = self._leave_to_others(Suspicion(why=str(error), strike=strike))
            return self._give_back(Setback(kind="killed", why=str(error), delay=1, suspicion=suspicion))
        why = str(error) if isinstance(error, FarmError) else f"the worker cannot use its folder: {error}"
        lost = error.digest if isinstance(error, BlobLost) else None
        delay = policy.back_off(self.task.state, lost)
        is_last_try = self.has_run and self.task.state.once
        if delay is None or is_last_try or not isinstance(error, Unreachable | BlobLost | OSError):
            tried = f"gave up after {self.task.state.faults + 1} tries: " if delay is None else ""
            reason = getattr(error, "reason", "infrastructure")
            return self._commit(
                Result(status=Status.FAILED, error=tried + why, reason=reason, worker=self.executor.worker)
            )
        remake = [need.number for need in self.needs if need.result and lost in need.result.digests()]
        if lost and not remake and self.task.state.parent is not None:
            remake = [self.task.state.parent]
        is_sick = not (lost or self.claim.header.pool or isinstance(error, _ToolchainChanged | BrokerUnreachable))
        suspicion = self._leave_to_others(Suspicion(why=why, of_store=True)) if is_sick else None
        setback = Setback(
            kind="fault", why=why, delay=delay, lost_blob=lost, remake=remake, suspicion=suspicion, stop_worker=is_sick
        )
        return self._give_back(setback)

    def keep_log(self) -> None:
        """Store the log of a task that was interrupted, which the ledger keeps if that was by a cancel."""
        if self.log.written:
            with stopped_by(None):
                log = self.store.put_bytes(self.log.content())
            self.ledger.keep_log(self.task.batch, self.task.number, self.claim.token, log)

    def _workers(self, grace: float = 0) -> list[WorkerRecord]:
        return self._with_broker(lambda: self.ledger.fleet.workers(grace))

    def _leave_to_others(self, suspicion: Suspicion) -> Suspicion | None:
        return suspicion if policy.has_another_worker(self.task.state, self._workers()) else None

    def _leaders_failure(self, step: Step, wanted: Wanted, toolchain: Toolchain) -> Result | None:
        """Return the failure of the task that this one was merged with, if running would only repeat it."""
        batch, _, number = (self.task.state.failed_leader or "").rpartition(".")
        for leader in self._with_broker(lambda: self.ledger.tasks(batch, [int(number)])) if batch else ():
            result = leader.result
            if not result or result.status not in FAILURE or result.key != wanted.key:
                return None
            if result.status == Status.TIMEOUT and (step.timeout or self.claim.header.timeout) > result.seconds:
                return None
            if self._hit_finder(toolchain_for(step, toolchain)).holds(wanted, result):
                return result.model_copy(update={"notes": (f"task {leader.id} did this same work, and failed",)})
        return None

    def _toolchain(self) -> tuple[Toolchain, Platform]:
        toolchain = self.executor.toolchains.current(self.toolchain_name)
        wanted = self.task.state.platform
        if self.task.info.chip or wanted is None:
            return toolchain, toolchain.platform
        if wanted in toolchain.platform.variants:
            return toolchain, toolchain.platform.variants[wanted]
        raise _ToolchainChanged(f"the toolchain '{toolchain.name}' of {self.executor.worker} has changed")

    def _case_results(self, step: Step, platform: Platform) -> CaseResults | None:
        if not is_reusable(step.stage):
            return None
        outputs = [need.result.outputs for need in self.needs if need.result]
        key = case_key(step, outputs, (self.device, platform), self.claim.header.structural)
        return CaseResults(self.claim, self.ledger.cache, key)

    def _begin(self, key: str, use_cache: bool, refused: str) -> tuple[str, str]:
        return self._with_broker(lambda: self.ledger.begin(self.claim, key, use_cache=use_cache, refused=refused))

    def _run(self, step: Step, needed: Files, toolchain: Toolchain) -> tuple[Result, bool]:
        started = time.monotonic()
        timeout = step.timeout or self.claim.header.timeout
        workspace = Workspace(self.root, toolchain, timeout, self.device, self.lost, self.log, self.devices)
        if registry.stage(step.stage).is_attended:
            workspace.console = Relay(self.ledger, self.claim, self.lost, self.executor.lease_seconds)
        inputs = prepare(step, needed, workspace, self.store, self.executor.trees)
        drives = driving(step, workspace, self._build_tasks) if registry.stage(step.stage).drives_build else None
        self.has_run = True
        result = run_step(step, workspace, inputs, structural=self.claim.header.structural, driving=drives)
        seconds = round(time.monotonic() - started, 3)
        self._toolchain()

        notes = result.notes
        if self.task.state.first_error and self.task.info.is_case:
            notes += (f"second try, after it {self.task.state.first_error}",)

        def keep() -> dict[str, object]:
            log = self.store.put_bytes(self.log.content()) if self.log.written else None
            observed = {name: self.store.put_bytes(one) for name, one in pack_sets(workspace.conditions).items()}
            return {"outputs": store_outputs(workspace.outputs, self.store), "log": log, "observed": observed}

        facts = {"task": self.task.id, "worker": self.executor.worker, "seconds": seconds}
        kept = self._patiently(lambda: within_deadline(self.store, keep), _STORE_PATIENCE_SECONDS)
        return result.model_copy(update={**facts, **kept, "notes": notes}), workspace.cacheable

    def _expansion(self, step: Step, result: Result, toolchain: Toolchain, platform: Platform) -> list[NewTask]:
        """Plan the tasks that follow from a result.

        They are planned again on a second run, since their plan may be lost.
        """
        steps = expansion_of(step, result.outputs, self.store.read)
        if not steps:
            return []
        header = self.claim.header
        if self.task.info.chip:
            # It ran where its chip is, but what it expands into is built on the set's platform.
            platform = self.ledger.fleet.platform(self.task.state.platform) or platform
        route = Route(
            header.pool, self.task.info.requirement or Requirement(), Choice(platform), project=self.task.info.project
        )
        nodes = linked(self.task.info.set, steps, 0, route)
        resolve_hits(nodes, self._hit_finder(toolchain), fresh=header.fresh, structural=header.structural)
        return rows_for(nodes, self.ledger.cache, self.store.put_bytes)

    def _build_tasks(self) -> BuildTasks:
        """While the build waits, its slot runs the build's compiles. So one slot is enough to finish."""
        executor = self.executor
        return BuildTasks(
            self.ledger,
            self.store,
            self.claim,
            run_here=lambda claim: executor.execute(claim, self.toolchain_name),
            slots=1,
            gate=threading.Semaphore(),
            lease_seconds=executor.lease_seconds,
            helps_workers=True,
            warn=lambda text: logger.warning("%s: %s", self.task.id, text),
        )

    def _hit_finder(self, toolchain: Toolchain) -> HitFinder:
        return HitFinder(
            self.ledger.cache, self.store, self.store.read, SetChecker(Host(toolchain), self.executor.sets)
        )

    def _commit(
        self,
        result: Result,
        *,
        hit: bool = False,
        keyed: bool = False,
        cacheable: bool = False,
        expansion: list[NewTask] | None = None,
    ) -> None:
        accepted = self._with_broker(
            lambda: self.ledger.commit(
                self.claim, result, hit=hit, keyed=keyed, cacheable=cacheable, expansion=expansion or ()
            )
        )
        outcome = "cached" if hit else f"{result.status} in {result.seconds:.1f} s"
        logger.info("%s %s: %s", self.task.id, self.task.label, outcome if accepted else "late commit refused")

    def _give_back(self, setback: Setback) -> None:
        logger.warning("%s %s: will be tried again: %s", self.task.id, self.task.label, setback.why)
        self._with_broker(lambda: self.ledger.give_back(self.claim, setback))

    def _with_broker(self, action: Callable[[], T]) -> T:
        return self._patiently(action, _BROKER_PATIENCE_SECONDS, BrokerUnreachable)

    def _patiently(self, action: Callable[[], T], seconds: float, passing: type[Unreachable] = Unreachable) -> T:
        deadline = time.monotonic() + seconds
        while True:
            try:
                return action()
            except passing:
                if time.monotonic() > deadline:
                    raise
                if self.lost.wait(0.25):
                    raise Interrupted("its lease was lost") from None
