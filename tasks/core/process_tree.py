"""Kills everything that a tool started.

Run as a script, this is the guardian: it outlives a killed worker just long enough to end that worker's tool.
So it imports only the standard library.
"""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import sys
import time
from collections.abc import Iterator

# Set in a tool's environment. It finds descendants that left the process group and were orphaned.
MARK = "FARM_TOOL_RUN"
# A daemon may clear its environment, but it keeps its limits. So RLIMIT_LOCKS, which Linux has not enforced since 2.4,
# carries the mark too. That needs no root, and unlike a parent or a subreaper it outlives a killed worker.
_MARKED_LIMIT = 10
# Too short for process ids to come round again.
_SHORT_SECONDS = 0.1
_FEW_PIDS = 100


@contextlib.contextmanager
def marking(mark: str) -> Iterator[None]:
    """Mark the processes that start meanwhile, in any thread, and all their descendants."""
    earlier = resource.getrlimit(_MARKED_LIMIT)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(_MARKED_LIMIT, (_as_limit(mark), earlier[1]))
    try:
        yield
    finally:
        resource.setrlimit(_MARKED_LIMIT, earlier)


@contextlib.contextmanager
def killing_daemons(mark: str) -> Iterator[None]:
    """Afterwards, kill the marked processes that were started meanwhile and are left."""
    started, newest = time.monotonic(), _newest_pid()
    try:
        yield
    finally:
        is_short = newest and time.monotonic() - started < _SHORT_SECONDS
        if _with_limit(mark, _pids_after(newest) if is_short else _pids()):
            _kill_members(None, mark)


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def kill_tree(leader: int, mark: str) -> None:
    """Kill a tool and all that it started."""
    _kill_members(leader, mark)
    kill_group(leader)


def _kill_members(leader: int | None, mark: str) -> None:
    """Stop the members first, so that none can fork or be orphaned between the search and the kill."""
    stopped: set[int] = set()
    while fresh := _members(leader, mark) - stopped:
        _send(fresh, signal.SIGSTOP)
        stopped |= fresh
    _send(stopped, signal.SIGKILL)


def signal_tree(leader: int, mark: str, number: int) -> None:
    _send(_members(leader, mark), number)


def _send(pids: set[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _as_limit(mark: str) -> int:
    return int(mark, 16) % 2**61 + 2**61


def _pids() -> Iterator[int]:
    return (int(name) for name in os.listdir("/proc") if name.isdigit())


def _newest_pid() -> int:
    """Return the last process id that was given out, or 0 if this kernel does not say."""
    with contextlib.suppress(OSError, ValueError), open("/proc/sys/kernel/ns_last_pid", "rb", buffering=0) as stream:
        return int(stream.read(32))
    return 0


def _pids_after(last: int) -> Iterator[int]:
    """Yield every id that was given out after `last`. A few are much cheaper to try than a list of all processes."""
    first = last
    while (newest := _newest_pid()) > last and newest - first <= _FEW_PIDS:
        yield from range(last + 1, newest + 1)
        last = newest
    if newest != last or last == first:
        yield from _pids()


def _with_limit(mark: str, pids: Iterator[int]) -> set[int]:
    limit, found = _as_limit(mark), set()
    for pid in pids:
        try:
            if resource.prlimit(pid, _MARKED_LIMIT)[0] == limit:
                found.add(pid)
        except OSError:
            continue
    return found


def _members(leader: int | None, mark: str) -> set[int]:
    needle = f"{MARK}={mark}".encode()
    parents: dict[int, int] = {}
    members = _with_limit(mark, _pids())
    for pid in _pids():
        with contextlib.suppress(OSError, ValueError):
            with open(f"/proc/{pid}/stat", "rb") as stat:
                _, parent, _, session = stat.read().rpartition(b")")[2].split()[:4]
            parents[pid] = int(parent)
            if int(session) == leader:
                members.add(pid)
                continue
            with open(f"/proc/{pid}/environ", "rb") as environ:
                if needle in environ.read():
                    members.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in members} - members:
        members |= children
    return members


def _guard() -> None:
    """Kill the running tool if the worker dies.

    Each line has the tool's mark, with its process id once it has started, or is empty when no tool runs.
    The end of input means that the worker is gone.
    """
    running: list[str] = []
    for line in sys.stdin:
        running = line.split()
    match running:
        case [mark]:
            _kill_members(None, mark)
        case [mark, leader]:
            kill_tree(int(leader), mark)


if __name__ == "__main__":
    _guard()
