"""Tells cheaply whether a toolchain changed since it was probed, as when CANN is upgraded under a running worker."""

from __future__ import annotations

import os

from tasks.toolchains.model import Toolchain


def witness(path: str) -> str:
    """A path's status, or nothing if it is absent. It holds the change time, which no edit can preserve."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def is_current(toolchain: Toolchain) -> bool:
    # Most are absent, and access() says so without the cost of an exception.
    return all(
        witness(path) == seen if seen else not os.access(path, os.F_OK) for path, seen in toolchain.witnesses.items()
    )
