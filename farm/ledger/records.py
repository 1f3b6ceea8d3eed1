"""What the ledger holds. All of it is stored as JSON, under the ledger's one schema number."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypedDict

from pydantic import Field

from tasks.core.files import Files, digest_of
from tasks.core.model import Model
from tasks.core.status import OPEN, SUCCESS, Status
from tasks.plan import Tool

FLAKY = "flaky"
"""The reason of a case that `--fail-flaky` failed."""

Once = bool | Literal["per-request"]
"""Whether a task is never tried again. With `per-request`, `farm retry` may still run it."""


class Requirement(Model):
    """What a set asks of a platform."""

    tools: tuple[Tool, ...] = ()
    host_only: bool = False
    selector: dict[str, str] = Field(default_factory=dict)


class BatchHeader(Model):
    """What a worker needs to know of a batch. It is read with every claim, so the rest is in the `contents` blob."""

    name: str
    contents: str
    pool: str = ""
    """The pool of workers that may run its tasks.

    It is empty for a fleet. On the local farm, it keeps a batch's tasks to that build's own worker.
    """
    timeout: float
    worker_wait: float
    device_wait: float
    fresh: tuple[str, ...] = ()
    """The stages that run even when their result is cached."""
    structural: bool = False
    changed: bool = False
    """Whether a case that has passed on the same inputs is reused."""
    fail_flaky: bool = False
    needs_npu: bool = False
    submitter: str = ""
    commit: str | None = None
    """The git commit of its sets, if they have one and the same."""
    dirty: bool = False


class Batch(Model):
    id: str
    header: BatchHeader
    priority: int
    fail_fast: bool = False
    created: float
    finished: float | None
    total: int
    numbers: int = 0
    """Its tasks' numbers are all below this. A number that was reserved and never used names no task."""
    hits: int
    counts: dict[Status, int]
    """The number of tasks in each state."""
    advisory: dict[Status, int] = {}
    """Those of `counts` that did not pass, but were tolerated, or whose builds judge that for themselves."""
    pauses: list[tuple[float, float]] = []
    """Each time that it had finished and was retried: when it finished, and when it began again."""
    collected: bool = False
    """Whether gc has removed some of its files."""
    damaged: bool = False
    """Whether Redis lost some of its tasks while it ran."""

    @property
    def seconds(self) -> float | None:
        """How long it ran, without its pauses. None until it has finished."""
        idle = sum(until - since for since, until in self.pauses)
        return round(self.finished - self.created - idle, 3) if self.finished else None

    @property
    def open(self) -> int:
        return sum(self.counts.get(state, 0) for state in OPEN)

    @property
    def status(self) -> Status:
        if self.finished is None:
            return Status.RUNNING
        counts = {status: count - self.advisory.get(status, 0) for status, count in self.counts.items()}
        if counts.get(Status.TIMEOUT) or self.damaged:
            return Status.FAILED
        worst_first = (Status.FAILED, Status.CANCELLED, Status.SKIPPED_NO_NPU, Status.SKIPPED, Status.STRUCTURAL_PASSED)
        return next((status for status in worst_first if counts.get(status)), Status.PASSED)


class TaskInfo(Model):
    """The part of a task that never changes."""

    set: str
    """The name of its set. For a case, the case's own name."""
    step: str
    stage: str
    entry: str | None = None
    arch: str | None = None
    source: str | None = None
    plan: str = ""
    """The blob that holds its step, as line number `line`."""
    line: int = 0
    deliver: dict[str, str] = Field(default_factory=dict)
    chip: str | None = None
    toolchain: str | None = None
    devices: int = 1
    is_case: bool = False
    requirement: Requirement | None = None
    """What its set asks of a platform. Kept while none is chosen, and for a task that expands."""
    project: str = ""
    """Tells its set from others of the same name."""

    @property
    def name(self) -> str:
        """Its name within its batch."""
        return f"{self.set}/{self.step}"


def identity(
    project: str, set_name: str, stage: str, entry: str | None, arch: str | None, source: str | None = None
) -> str:
    """Name the same piece of work from one batch to the next, whatever its key."""
    return f"{project}{set_name}|{stage}|{entry or ''}|{arch or ''}" + (f"|{source}" if source else "")


def label(stage: str, set_name: str, entry: str | None, place: str | None, source: str | None = None) -> str:
    """Make the name that people see for a task. `place` is its chip or arch."""
    # The point of a sweep, NAME[POINT], holds its case's name already.
    name = entry or set_name
    name = name if f"{name}[".startswith(f"{set_name}[") else f"{set_name}/{name}"
    return " ".join(filter(None, (stage, name, place, source and f"({source})")))


class Suspicion(Model):
    """A failure that may be its worker's fault."""

    why: str
    strike: bool = False
    """Whether it counts against the worker, should the task pass on another."""
    of_store: bool = False
    """Whether it was the store or a disk that failed, which says nothing of that worker's tools."""


class State(Model):
    """The part of a task that the scripts change. Times are the broker's, in seconds since the epoch."""

    status: Status = Field(alias="state")
    queue: str
    platform: str | None = None
    attempts: int = 0
    commits: int = 0
    faults: int = 0
    missed: str | None = None
    """The lost blob that caused its last `misses` faults."""
    misses: int = 0
    unmet: int = 0
    hit: bool = False
    merged: bool = False
    expanded: bool = False
    advisory: bool = False
    """A running build asked for it, and may do without it: as when a compile fails and is tried with other flags."""
    tolerated: bool = False
    """It failed, and those that need it get its error as an input. That fails neither them nor the batch."""
    once: Once = False
    parent: int | None = None
    previous: str | None = None
    """The task that last passed for the same identity."""
    leader: str | None = None
    failed_leader: str | None = None
    """The task that it was merged with, if that one's tool failed."""
    suspects: dict[str, Suspicion] = Field(default_factory=dict)
    """The workers on which it failed in a way that may be their fault."""
    interrupted: str | None = None
    """The token of the claim that a cancel ended."""
    worker: str | None = None
    device: str | None = None
    """Its device, as HOST/ID; or several, as HOST/ID,ID."""
    avoid: str | None = None
    first_error: str | None = None
    why: str | None = None
    blocked: float | None = None
    """When it was first given back to wait."""
    ready: float | None = None
    started: float | None = None
    ended: float | None = None

    @property
    def devices(self) -> list[str]:
        """Each of its devices, as HOST/ID."""
        host, _, ids = (self.device or "").rpartition("/")
        return [f"{host}/{one}" for one in ids.split(",") if one]

    @property
    def state(self) -> Status:
        """`status`, by its name in the first release."""
        return self.status


class Result(Model):
    """How a run ended. A cache entry is the Result of the task that made it, and a hit shares it unchanged."""

    status: Status | None = None
    """How the run ended. None where a script of the ledger ended the task."""
    task: str | None = None
    key: str | None = None
    worker: str | None = None
    seconds: float = 0
    outputs: Files = Field(default_factory=dict)
    log: str | None = None
    error: str | None = None
    reason: str | None = None
    suspect: bool = False
    """Whether it failed in a way that may be its worker's fault."""
    tolerated: bool = False
    """Whether it failed, and has left its error in its step's `error_output`."""
    details: dict[str, Any] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()
    observed: dict[str, str] = Field(default_factory=dict)
    """The digests of its condition sets, by their names."""
    conditions: dict[str, str] = Field(default_factory=dict)
    """Only in results of the first release, which are never served as hits."""

    def digests(self) -> set[str]:
        return {*map(digest_of, self.outputs.values()), *self.observed.values()}


@dataclass(frozen=True)
class Task:
    batch: str
    number: int
    info: TaskInfo
    state: State
    result: Result | None
    needs: tuple[int, ...]

    @property
    def id(self) -> str:
        return f"{self.batch}.{self.number}"

    @property
    def status(self) -> Status:
        return self.state.status

    @property
    def meets_needs(self) -> bool:
        """Whether the tasks that need it can run."""
        return self.status in SUCCESS or self.state.tolerated

    @property
    def about(self) -> TaskInfo:
        """`info`, by its name in the first release."""
        return self.info

    @property
    def identity(self) -> str:
        info = self.info
        return identity(info.project, info.set, info.stage, info.entry, info.arch, info.source)

    @property
    def label(self) -> str:
        info = self.info
        return label(info.stage, info.set, info.entry, info.chip or info.arch, info.source)


@dataclass(frozen=True)
class Claim:
    task: Task
    token: str
    header: BatchHeader


class NewTask(TypedDict, total=False):
    """A task on its way into the ledger, with `needs` counted from the first row.

    It is a plain dict, since a batch may have 100,000.
    """

    about: str
    """The task's TaskInfo as JSON."""
    stage: str
    queue: str
    platform: str
    weight: float
    needs: Sequence[int]
    status: Status
    """The task's final status.

    It is given with `result`, for a task that has ended already: a hit, or the bind of an invalid set.
    """
    result: str
    hit: str
    """The key that hit. `seconds` and `identity` go with it."""
    seconds: float
    identity: str
    expanded: bool
    once: Once


class Setback(Model):
    """Why a claimed task is given back."""

    kind: Literal["fault", "killed", "elsewhere", "suspect", "wait"]
    """The sort of cause.

    It is an infrastructure fault; a tool killed from outside; a failure to try on another device, or on another
    worker; or no fault at all.
    """
    why: str
    delay: float = 0
    lost_blob: str | None = None
    remake: list[int] = []
    suspicion: Suspicion | None = None
    """Given to leave the task to other workers."""
    stop_worker: bool = False
    """Set the worker aside until its store and its disk work again."""


def parse_batch(batch_id: str, fields: Mapping[str, str]) -> Batch:
    return Batch(
        id=batch_id,
        header=BatchHeader.model_validate_json(fields["header"]),
        priority=int(fields["priority"]),
        fail_fast=fields["fail_fast"] == "1",
        created=float(fields["created"]),
        finished=float(fields["finished"]) if "finished" in fields else None,
        total=int(fields.get("total", 0)) - int(fields.get("holes", 0)),
        numbers=int(fields.get("total", 0)),
        collected="collected" in fields,
        damaged="damaged" in fields,
        hits=int(fields.get("hits", 0)),
        advisory={Status(name[9:]): int(value) for name, value in fields.items() if name.startswith("advisory:")},
        pauses=sorted((float(name[6:]), float(value)) for name, value in fields.items() if name.startswith("pause:")),
        counts={Status(name[2:]): int(value) for name, value in fields.items() if name.startswith("n:") and int(value)},
    )


@lru_cache(1)
def _parse_state(text: str) -> State:
    """Hits that were added together have the same state, and share it."""
    return State.model_validate_json(text)


def parse_task(batch: str, number: int, info: str, state: str, result: str | None, needs: str | None) -> Task:
    return Task(
        batch,
        number,
        TaskInfo.model_validate_json(info),
        _parse_state(state),
        Result.model_validate_json(result) if result else None,
        tuple(map(int, needs.split(","))) if needs else (),
    )
