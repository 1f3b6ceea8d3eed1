"""Puts a planned batch into the store and the ledger."""

from __future__ import annotations

import os
from collections.abc import Callable

from farm.client.host_checks import OnWorkers, on_this_host
from farm.client.session import Session
from farm.ledger.fleet import Fleet
from farm.ledger.records import Batch, BatchHeader, Requirement, Result, State, TaskInfo
from farm.options import BuildOptions
from farm.planning.contents import Contents
from farm.planning.expansions import code_state
from farm.planning.graph import Node, resolve_hits, rows_for
from farm.planning.hits import HitFinder
from farm.planning.planner import place
from farm.planning.snapshot import Snapshots
from farm.reports.report import Report
from farm.scheduling import routing
from farm.scheduling.queue_name import QueueName
from farm.scheduling.routing import Choice
from farm.settings import submitter
from tasks import registry
from tasks.ascend.chips import HOST
from tasks.ascend.toolchains.environment import STRUCTURAL
from tasks.core.status import Status
from tasks.core.workspace import DEFAULT_TIMEOUT
from tasks.plan import FinishedTask

DEFAULT_WAIT_SECONDS = 600.0


def new_batch_id() -> str:
    """Make a random id. It starts with a letter, so that nothing reads it as a number."""
    return "b" + os.urandom(5).hex()[:9]


def header_for(contents: Contents, options: BuildOptions, sources: Snapshots, pool: str) -> BatchHeader:
    wait = 0 if pool else DEFAULT_WAIT_SECONDS
    fresh = tuple(registry.STAGES) if options.no_cache else ()
    if options.wheel_mode == "always" and not fresh:
        fresh = tuple(name for name in registry.STAGES if registry.stage(name).builds_wheel)
    commits = {planned.commit for planned in contents.sets if planned.commit}
    return BatchHeader(
        name=options.name or ", ".join(planned.name for planned in contents.sets[:3]),
        contents=sources.add(contents.pack()),
        pool=pool,
        timeout=options.timeout or DEFAULT_TIMEOUT,
        worker_wait=wait if options.worker_wait is None else options.worker_wait,
        device_wait=wait if options.device_wait is None else options.device_wait,
        fresh=fresh,
        structural=options.structural or os.environ.get(STRUCTURAL) == "1",
        changed=options.changed,
        fail_flaky=options.fail_flaky,
        needs_npu=any(step.chip not in (None, HOST) for step in contents.steps()),
        submitter=submitter(),
        commit=commits.pop() if len(commits) == 1 else None,
        dirty=any(planned.dirty for planned in contents.sets),
    )


def resolved(
    session: Session,
    contents: Contents,
    header: BatchHeader,
    sources: Snapshots,
    choose: Callable[[Requirement], list[Choice]],
) -> list[Node]:
    """Place the steps and resolve their hits. This empties `contents`, whose memory a large batch needs."""
    nodes = place(contents, header.pool, choose)
    contents.sets.clear()
    if session.is_local:
        check = on_this_host(session.toolchains(), sources.read)
    else:
        check = OnWorkers(session.ledger, meanwhile=_load_ahead)
    finder = HitFinder(session.ledger.cache, session.store, sources.read, check)
    resolve_hits(nodes, finder, fresh=header.fresh, structural=header.structural)
    if header.changed and not session.is_local:
        from farm.planning.case_reuse import reuse_cases

        reuse_cases(nodes, session.ledger.fleet.workers(), finder, header.fresh, header.structural)
    return nodes


def _load_ahead() -> None:
    """Do now what the rest of a build would do on first use. A worker takes about as long to answer."""
    for model in (TaskInfo, Batch, State, FinishedTask, Report):
        model.model_rebuild()
    code_state()


def enter(
    session: Session,
    batch: str,
    header: BatchHeader,
    nodes: list[Node],
    sources: Snapshots,
    options: BuildOptions,
) -> None:
    if options.device_wait is None and not session.is_local:
        _end_too_wide(nodes, session.ledger.fleet)
    rows = rows_for(nodes, session.ledger.cache, sources.add)
    sources.send()
    session.ledger.submit(batch, header, rows, priority=options.priority or 0, fail_fast=options.fail_fast)


def _end_too_wide(nodes: list[Node], fleet: Fleet) -> None:
    """End the cases that ask for more NPUs than any host has. A host that had enough lately may only be restarting."""
    wide = [node for node in nodes if node.devices > 1 and not node.result and node.route.unplaced is None]
    workers = [worker for worker in fleet.workers() if not worker.pool] if wide else []
    for node in wide:
        queue = QueueName.parse(node.queue)
        if routing.is_too_wide(queue.chip, queue.devices, workers) and not fleet.was_served(node.queue):
            error = routing.why_unserved(queue, workers, None)
            node.result = Result(status=Status.SKIPPED_NO_NPU, error=error, reason="no-worker")
