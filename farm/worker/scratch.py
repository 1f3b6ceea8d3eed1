"""A worker's own folder under FARM_HOME, and those of its tasks."""

from __future__ import annotations

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tasks.core.disk import remove_tree

Tidy = Callable[[Callable[[], None]], object]
"""Runs a piece of cleaning up, at once or soon."""


def at_once(action: Callable[[], None]) -> None:
    action()


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Make this worker's scratch folder.

    Also remove those of workers that were killed, which no one holds a lock on.
    """
    with contextlib.ExitStack() as stack:
        with (parent / "lock").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            for other in (path for path in parent.iterdir() if path.is_dir()):
                with contextlib.suppress(OSError), (other / "lock").open("w") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    remove_tree(other)
            folder = Path(tempfile.mkdtemp(prefix="w", dir=parent))
            fcntl.flock(stack.enter_context((folder / "lock").open("w")), fcntl.LOCK_EX)
        stack.callback(remove_tree, folder)
        yield folder


@contextlib.contextmanager
def task_folder(folder: Path, tidy: Tidy = at_once) -> Iterator[None]:
    """Hold a task's folder while the task runs, and have it removed afterwards."""
    held = contextlib.ExitStack()
    try:
        # If it cannot be made, the task finds that out, and says so.
        with contextlib.suppress(OSError), _locked(folder.parent, fcntl.LOCK_SH):
            folder.mkdir()
            held.enter_context(_locked(folder, fcntl.LOCK_EX))
        yield
    finally:
        held.callback(remove_tree, folder)
        tidy(held.close)


def remove_abandoned(parent: Path) -> None:
    """Remove the folders of tasks whose processes were killed."""
    folders: list[Path] = []
    with contextlib.suppress(OSError), _locked(parent, fcntl.LOCK_EX):
        folders += parent.iterdir()
    for folder in folders:
        with contextlib.suppress(OSError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            remove_tree(folder)


@contextlib.contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)
