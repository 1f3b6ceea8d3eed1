"""How a set of files is named without holding its bytes."""

from __future__ import annotations

import hashlib
import os
import posixpath
from collections.abc import Callable
from pathlib import Path

# Relative POSIX path -> reference. A reference is a SHA-256 in hex, followed by RUN_BIT for an executable.
Files = dict[str, str]
Read = Callable[[str], bytes]

RUN_BIT = "+x"
CHUNK = 1 << 20


def digest_of(reference: str) -> str:
    return reference[:64]


def hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def hash_file(path: Path | str, on_progress: Callable[[], None] = lambda: None) -> str:
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as stream:
        while chunk := stream.read(CHUNK):
            digest.update(chunk)
            on_progress()
    return digest.hexdigest()


def signature(status: os.stat_result) -> str:
    """Sum up a file's status, to tell later whether it has changed.

    It holds the change time, so an edit that restores size and mtime still alters it.
    """
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def under(folder: str, files: Files) -> Files:
    """Return the same files, moved into `folder`."""
    return {f"{folder}/{path}": reference for path, reference in files.items()}


def stays_inside(path: str) -> bool:
    """Whether `path`, joined to a folder, names something in that folder."""
    return "\0" not in path and posixpath.normpath(path).partition("/")[0] not in ("", "..")
