"""Tells a full disk from an error that only speaks of one, and removes what tools leave on it."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import stat
from pathlib import Path

FULL_BYTES = 64 * 1024
LOW_BYTES = 2 * 2**30
"""A tool that ran out of room removes its partial files, so a disk with this much free may have been full."""
SPEAKS_OF_ROOM = re.compile("disk is full|No space left on device")
"""Matches the farm's own reasons for trying a task again."""

_LOW_INODES = 1000
_COMPLAINT = re.compile(rb"[:\]] ['(]?(No space left on device|(Disk quota exceeded))\b")
_DIAGNOSTIC = re.compile(rb":\d+(:\d+)?: +(fatal )?error: (?!(error|cannot|unable to) (writ|clos|open)|IO failure)")


def free_bytes(folder: Path | str) -> int:
    """Return the room that this user has left there. With almost no inodes left, that is none."""
    status = os.statvfs(folder)
    return 0 if status.f_favail < min(_LOW_INODES, status.f_files // 100) else status.f_bavail * status.f_frsize


def ran_out_of_room(output: bytes, folder: Path) -> bool:
    """Whether a tool that worked in `folder` failed for want of room.

    Its words alone prove nothing: a compiler quotes source lines, and a test may print anything.
    """
    free = free_bytes(folder)
    if free < FULL_BYTES:
        return True
    complaint = _COMPLAINT.search(output)
    if not complaint or _DIAGNOSTIC.search(output):
        return False
    return free < LOW_BYTES or bool(complaint[2])  # A quota does not show in the free space.


def remove_tree(folder: Path | str) -> None:
    """Remove a folder, even where a tool made parts of it read-only. Links are not followed."""
    with contextlib.suppress(OSError, RecursionError):
        return _remove_plain(os.fspath(folder))
    left = [os.fspath(folder)]
    while left:
        with contextlib.suppress(OSError):
            if stat.S_ISDIR(os.lstat(path := left.pop()).st_mode):
                os.chmod(path, stat.S_IRWXU)
                left += (f"{path}/{name}" for name in os.listdir(path))
    if os.path.lexists(folder):
        shutil.rmtree(folder, ignore_errors=True)


def _remove_plain(path: str, parent: int | None = None) -> None:
    """Remove a folder in which nothing resists, with half of the calls that shutil makes."""
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        for name in os.listdir(folder):
            try:
                os.unlink(name, dir_fd=folder)
            except IsADirectoryError:
                _remove_plain(name, folder)
    finally:
        os.close(folder)
    os.rmdir(path, dir_fd=parent)
