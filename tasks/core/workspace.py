"""The private folder in which one stage runs, and what the stage says about its result."""

from __future__ import annotations

import shlex
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from tasks.core.log import CappedLog, first_error
from tasks.core.process import Finished, ending_daemons, run_tool
from tasks.core.toolchain import Toolchain
from tasks.errors import StageFailed

if TYPE_CHECKING:
    from tasks.core.device import Device
    from tasks.core.observing.observer import Observer

DEFAULT_TIMEOUT = 600.0
NOT_CACHED = "not cached"
"""How the note begins that says why a result is not cached."""

_NOT_STARTED = Finished(127, b"")

Stream = Literal["stdout", "stderr"]


class Console(Protocol):
    """The way to a submitter who watches a task."""

    def open(self) -> None:
        """Take the one chance to run. Raises StageFailed if it is used, and Interrupted if the submitter has gone."""

    def has_room(self) -> bool:
        """Whether the submitter keeps up with the output. Raises Interrupted if they have gone."""

    def write(self, stream: Stream, data: bytes) -> None: ...


@dataclass
class Workspace:
    root: Path
    toolchain: Toolchain
    timeout: float = DEFAULT_TIMEOUT
    device: Device | None = None
    """For a case on an NPU: the device, which is this task's alone until it ends."""
    stop: threading.Event = field(default_factory=threading.Event)
    log: CappedLog = field(default_factory=CappedLog)

    devices: Sequence[Device] = ()
    """All of its devices, if it has several. `device` is the first."""
    console: Console | None = None
    """For an attended stage. None in a replay."""
    observer: Observer | None = None
    """Watches every tool of a stage that is cached. None where observing does not work."""
    given: dict[str, str] = field(default_factory=dict)
    """The variables that tools were run with."""
    last: Finished | None = None
    """How the last tool ended."""

    details: dict[str, Any] = field(default_factory=dict)
    """Small JSON for the report. It is kept in the ledger, so anything long belongs in `outputs`."""
    notes: list[str] = field(default_factory=list)
    """Sentences that the summary shows."""
    conditions: dict[str, str] = field(default_factory=dict)
    """What the result depends on beyond its key. Observing adds what tools read; a stage adds what it reads itself."""
    cacheable: bool = True
    structural: bool = False
    """Set by a stage whose pass rests on a mock, which makes it `structural-passed`."""

    def __post_init__(self) -> None:
        self.inputs = self.root / "in"
        self.outputs = self.root / "out"
        self.scratch = self.root / "tmp"
        for folder in (self.inputs, self.outputs, self.scratch):
            folder.mkdir(parents=True, exist_ok=True)

    def environment(self, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """Make a tool's declared environment: the toolchain's, a private TMPDIR, and `extra`."""
        private = {"TMPDIR": str(self.scratch), "GIT_CEILING_DIRECTORIES": str(self.root), "CCACHE_DISABLE": "1"}
        return {**self.toolchain.env, **private, **(extra or {})}

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        name: str = "",
    ) -> Finished:
        """Run a tool, in `inputs` by default, and log its command and output.

        `name` is what errors call the tool, where `argv` only starts it.
        """
        self.log.line(f"$ {shlex.join(argv)}")
        env = self.environment(env)
        self.given |= env
        run = partial(
            run_tool, cwd=cwd or self.inputs, timeout=timeout or self.timeout, sink=self.log.write, stop=self.stop
        )
        self.last = _NOT_STARTED
        with ending_daemons() as mark:
            if self.observer is None:
                self.last = run(argv, env=env, name=name, mark=mark)
                return self.last
            with self.observer.watching(argv, env) as launch:
                self.last = run(launch.argv, env=launch.env, channel=launch.channel, name=name or argv[0], mark=mark)
                return self.last

    def refuse_caching(self, why: str) -> None:
        self.cacheable = False
        self.notes.append(f"{NOT_CACHED}: {why}")


def require_success(finished: Finished, tool: str) -> None:
    """Raise StageFailed with the tool's first error, unless it exited 0."""
    if finished.status < 0:
        raise StageFailed(f"{tool} was killed by signal {-finished.status}. {first_error(finished.output)}".strip())
    if finished.status:
        raise StageFailed(first_error(finished.output) or f"{tool} exited with status {finished.status}")
