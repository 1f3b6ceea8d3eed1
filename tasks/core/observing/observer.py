"""Runs a task's tools under the tracer, and supplies the spare files that they ask for."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tasks.core.native import built
from tasks.core.observing import trace
from tasks.core.observing.channel import Channel, spare_bits
from tasks.core.observing.trace import Event
from tasks.core.process import run_tool
from tasks.core.tree import ABSENT, Tree
from tasks.errors import FarmError

REPORT_ALL_VARIABLES = "FARM_REPORT_ALL_VARIABLES"
"""Makes preload.c report those that are set, too."""

Copy = Callable[[str, str], None]
"""Writes the blob with a reference to a path."""


class Launch(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    channel: Channel


class Observer:
    def __init__(self, root: Path, inputs: Path, spare: Tree, copy: Copy) -> None:
        """`spare` holds the files that belong in `inputs`, but are put there only when a tool looks for them."""
        self.root = os.path.realpath(root)
        self.inputs = f"{self.root}/{inputs.name}" if inputs.parent == root else os.path.realpath(inputs)
        self.events: list[Event] = []
        self.fixed_folders: set[str] = set()
        """Folders among the inputs that are there whatever the tree holds."""
        self._spare, self._copy = spare, copy
        self._supplied: set[str] = set()
        self._error: Exception | None = None

    @contextlib.contextmanager
    def watching(self, argv: Sequence[str], env: Mapping[str, str]) -> Iterator[Launch]:
        """Yield how to start a command so that it is observed. Its events are added once it has ended."""
        tracer, library = _programs()
        # No search for a checkout may climb out of the workspace, even by a tool that ignores git's ceiling.
        os.close(os.open(f"{self.root}/.git", os.O_CREAT | os.O_CLOEXEC, 0o666))
        observed = {
            "LD_PRELOAD": " ".join(filter(None, [env.get("LD_PRELOAD"), library])),
            # A sanitized program would refuse both the library and the tracer.
            "ASAN_OPTIONS": f"verify_asan_link_order=0:detect_leaks=0:{env.get('ASAN_OPTIONS', '')}",
        }
        channel = Channel(spare_bits(self._spare, os.path.basename(self.inputs)), self._answer)
        try:
            yield Launch([tracer, self.root, str(channel.descriptor), *argv], {**env, **observed}, channel)
        finally:
            self.events += channel.finish()
            if self._error:
                raise self._error

    def written(self) -> list[str]:
        """List the files among the inputs that tools wrote and left."""
        paths = {event.text for event in self.events if event.kind in (trace.REPLACE, trace.MODIFY)}
        return [
            path[len(self.inputs) + 1 :]
            for path in paths
            if path.startswith(f"{self.inputs}/") and os.path.isfile(path)
        ]

    def supply_all(self) -> None:
        for name in self._spare.files:
            os.makedirs(os.path.dirname(f"{self.inputs}/{name}"), exist_ok=True)
            self._supply(name)

    def _answer(self, kind: str, path: str) -> None:
        """Supply what a call is about to reach. The tracer may also ask for a path that is not spare."""
        name = path[len(self.inputs) + 1 :]
        if not f"{path}/".startswith(f"{self.inputs}/") or self._spare.state(name) == ABSENT:
            return
        try:
            for each in self._spare.paths_in(name) if kind == trace.LIST else [name]:
                self._supply(each)
        except (FarmError, OSError) as error:
            self._error = self._error or error

    def _supply(self, name: str) -> None:
        """Put a file or folder in place, but only once: the tool may have removed it."""
        path = f"{self.inputs}/{name}"
        if name not in self._supplied and not os.path.lexists(path):
            if name in self._spare.files:
                self._copy(self._spare.files[name], path)
            else:
                os.mkdir(path)
        self._supplied.add(name)


@cache
def why_not_possible() -> str | None:
    """Try observing on this host, and say why it does not work, if so."""
    try:
        with tempfile.TemporaryDirectory(prefix="farm-observe-") as folder:
            observer = Observer(Path(folder), Path(folder), Tree({}), lambda *_: None)
            with observer.watching(["/bin/sh", "-c", ":"], {}) as launch:
                run_tool(launch.argv, cwd=Path("/"), env=launch.env, timeout=60, channel=launch.channel)
    except (FarmError, OSError) as error:
        return str(error)
    if any(event.kind == trace.UNSEEN for event in observer.events):
        return "ptrace or seccomp is refused here. Allow them: Linux 4.8 or later, and kernel.yama.ptrace_scope 0 or 1."
    return None


@cache
def _programs() -> tuple[str, str]:
    folder = Path(__file__).parent
    # The tracer starts for every tool, and without the loader it starts sooner.
    tracer = built(folder / "tracer.c", if_possible=["-static"])
    return tracer, built(folder / "preload.c", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-ldl")
