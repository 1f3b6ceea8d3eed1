"""Expands steps, and remembers the last expansion of each, so that an unchanged set's sources are not read again."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from pydantic_core import from_json, to_json

import tasks
from farm.planning.keys import step_digest
from tasks import registry
from tasks.core.files import Files, Read, hash_bytes, signature
from tasks.core.native import cache_folder
from tasks.plan import Step

_FEWEST_REMEMBERED = 8
# Code that changed after this may not be the code that this process runs.
_STARTED_NS = time.time_ns() - 2_000_000_000


class PackedStep(NamedTuple):
    """A step as JSON, with what must be known of it without reading that."""

    line: bytes
    digest: str
    name: str
    stage: str
    entry: str | None
    arch: str | None
    source: str | None
    chip: str | None
    toolchain: str | None
    devices: int
    retry: bool
    has_unkeyed: bool
    deliver: dict[str, str]
    spare: tuple[str, ...]
    needs: tuple[str, ...]

    @classmethod
    def of(cls, step: Step) -> PackedStep:
        line = step.model_dump_json(exclude_defaults=True, by_alias=True).encode()
        place = step.name, step.stage, step.entry, step.arch, step.source, step.chip, step.toolchain, step.devices
        return cls(
            line, step_digest(step), *place, step.retry, bool(step.unkeyed), step.deliver, step.spare, step.needs
        )


def expansion_of(step: Step, outputs: Files, read: Read) -> list[Step]:
    stage = registry.stage(step.stage)
    return stage.expand(stage.spec.model_validate(step.spec), step, outputs, read) if stage.expand else []


def packed_expansion(identity: str, line: bytes, outputs: Files, read: Read) -> list[PackedStep]:
    """Expand the step whose JSON is `line`, or recall that. One expansion is kept for each `identity`.

    Expanding is pure, and files are named by their content. So the step, its outputs and the code decide the result.
    """
    code = code_state()
    file = cache_folder() / "expansions" / hash_bytes(os.fsencode(identity))[:32]
    given = hash_bytes(to_json([code, outputs, registry.STAGES]) + line).encode()
    with contextlib.suppress(OSError):
        check, _, body = file.read_bytes().partition(b"\n")
        if code and check == _check(given, body):
            heads, *lines = body.split(b"\n")
            return [
                PackedStep._make((its_line, *head[:-2], tuple(head[-2]), tuple(head[-1])))
                for its_line, head in zip(lines, from_json(heads), strict=True)
            ]
    steps = list(map(PackedStep.of, expansion_of(Step.model_validate_json(line), outputs, read)))
    if code and len(steps) >= _FEWEST_REMEMBERED:
        body = b"\n".join([to_json([step[1:] for step in steps]), *(step.line for step in steps)])
        partial = file.with_name(os.urandom(8).hex())
        with contextlib.suppress(OSError):
            try:
                file.parent.mkdir(exist_ok=True)
                partial.write_bytes(_check(given, body) + b"\n" + body)
                partial.replace(file)
            finally:
                partial.unlink(missing_ok=True)
    return steps


def _check(given: bytes, body: bytes) -> bytes:
    return hash_bytes(given + body).encode()


def code_state() -> str | None:
    """Sum up the code that expands, which also versions the file. None if that is in doubt, as with a plugin's."""
    return _own_code_state() if all(place.startswith("tasks.") for place in registry.STAGES.values()) else None


@cache
def _own_code_state() -> str | None:
    statuses = [status for top in (*tasks.__path__, os.path.dirname(__file__)) for status in _statuses(top)]
    if any(status.st_ctime_ns > _STARTED_NS for status in statuses):
        return None
    return hash_bytes(" ".join(map(signature, statuses)).encode())


def _statuses(folder: str) -> Iterator[os.stat_result]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield entry.stat()
            elif entry.name != "__pycache__":
                yield from _statuses(entry.path)
