"""Runs one tool under a timeout, and leaves none of its processes behind."""

from __future__ import annotations

import contextlib
import os
import secrets
import select
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tasks.core import process_tree
from tasks.core.log import CappedLog
from tasks.errors import Interrupted, StageFailed, ToolTimeout

_POLL_SECONDS = 0.05
_guardians = threading.local()
# Held while a process starts, so that it cannot inherit the mark of another thread's tool.
_starting = threading.Lock()


@dataclass(frozen=True)
class Finished:
    status: int
    """The exit status, or minus the number of the signal that ended it."""
    output: bytes
    """Standard output and error together, capped like a log."""


class SideChannel(Protocol):
    """A second stream from a tool, which is served while it runs."""

    descriptor: int
    """The tool's end, which it inherits."""

    def started(self) -> int:
        """Let go of the tool's end, and return the descriptor to watch."""

    def serve(self) -> bool:
        """Take what has come. Returns False at the stream's end."""


@contextlib.contextmanager
def ending_daemons() -> Iterator[str]:
    """Yield a mark for `run_tool`, and afterwards kill all that the tool left running, however it detached."""
    mark = secrets.token_hex(8)
    with process_tree.killing_daemons(mark):
        yield mark


def run_tool(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    sink: Callable[[bytes], None] | None = None,
    stop: threading.Event | None = None,
    channel: SideChannel | None = None,
    name: str = "",
    mark: str = "",
) -> Finished:
    """Run a tool to its end, and return its exit status and output. `name` is the tool's, where `argv` only starts it.

    Raises ToolTimeout after `timeout` seconds, Interrupted once `stop` is set, StageFailed if it cannot start.
    """
    marking = process_tree.marking(mark) if mark else contextlib.nullcontext()
    mark = mark or secrets.token_hex(8)
    output = CappedLog()
    # Told before the start too, or a worker that is killed just after it would leave the tool running.
    _tell_guardian(mark)
    try:
        with _starting, marking:
            process = subprocess.Popen(
                argv,
                cwd=cwd,
                env={**env, process_tree.MARK: mark},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                pass_fds=[channel.descriptor] if channel else [],
            )
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        raise StageFailed(
            f"cannot run {argv[0]}: {error.strerror}. Install it on the worker, or put it on the toolchain's PATH."
        ) from None

    def take(data: bytes) -> None:
        output.write(data)
        if sink:
            sink(data)

    with process:
        try:
            _tell_guardian(f"{mark} {process.pid}")
            left_processes = _watch(process, os.path.basename(name or argv[0]), take, timeout, stop, channel)
        except BaseException:
            process_tree.kill_tree(process.pid, mark)
            raise
        else:
            if left_processes:
                process_tree.kill_tree(process.pid, mark)
            process_tree.kill_group(process.pid)
        finally:
            _tell_guardian("")
    return Finished(process.returncode, output.content())


def _watch(
    process: subprocess.Popen[bytes],
    name: str,
    take: Callable[[bytes], None],
    timeout: float,
    stop: threading.Event | None,
    channel: SideChannel | None,
) -> bool:
    """Read until the tool has ended. True if something that it started still holds its output open."""
    assert process.stdout
    deadline = time.monotonic() + timeout
    pipe = process.stdout.fileno()
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    if channel:
        poller.register(channel.started(), select.POLLIN)
    closed = False
    ended_at: float | None = None
    while True:
        for ready, _ in poller.poll(_POLL_SECONDS * 1000) if channel or not closed else ():
            if ready == pipe:
                take(data := os.read(pipe, 1 << 16))
                if closed := not data:
                    poller.unregister(pipe)
            elif channel and not channel.serve():
                poller.unregister(ready)
                channel = None
        if closed and (process.poll() is not None if channel else _has_ended(process)):
            return False
        now = time.monotonic()
        if not closed and process.poll() is not None:
            ended_at = ended_at or now
            if now - ended_at > 4 * _POLL_SECONDS and (now - ended_at > 1 or not poller.poll(0)):
                return True
        elif stop and stop.is_set():
            raise Interrupted("stopped before it ended")
        elif now > deadline and process.poll() is None:
            raise ToolTimeout(f"{name} timed out after {timeout:g} s and was killed.")


def _has_ended(process: subprocess.Popen[bytes]) -> bool:
    """Whether the tool has exited.

    Its output closes a moment before it ends, and wait() would sleep through a millisecond of that.
    """
    for _ in range(20):
        if process.poll() is not None:
            return True
        time.sleep(0.00005)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_POLL_SECONDS)
    return process.returncode is not None


def _tell_guardian(line: str) -> None:
    owner, guardian = getattr(_guardians, "own", (0, None))
    if guardian is None or owner != os.getpid() or guardian.poll() is not None:
        with _starting:
            guardian = subprocess.Popen(
                [sys.executable, "-I", "-S", process_tree.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                cwd="/",
                env={key: os.environ[key] for key in ("LD_LIBRARY_PATH",) if key in os.environ},
                start_new_session=True,
            )
        _guardians.own = (os.getpid(), guardian)
    assert guardian.stdin
    with contextlib.suppress(BrokenPipeError):
        guardian.stdin.write(line.encode() + b"\n")
