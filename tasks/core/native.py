"""Builds the farm's few C programs on the host that needs them, once for each version of their source."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from tasks.core.files import hash_bytes
from tasks.core.log import first_error
from tasks.errors import FarmError

_COMPILERS = ("cc", "gcc", "clang")


@cache
def cache_folder() -> Path:
    """Return this user's folder for what can be made again, and is the same for every FARM_HOME."""
    usual = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    # The loader splits LD_PRELOAD at spaces and colons.
    for folder in (f"{usual}/ascend-farm", f"/tmp/ascend-farm-{os.getuid()}"):
        with contextlib.suppress(OSError):
            if folder.startswith("/") and not re.search("[ :]", folder):
                os.makedirs(folder, 0o700, exist_ok=True)
                if os.lstat(folder).st_uid == os.getuid() and os.access(folder, os.W_OK):
                    return Path(folder).resolve()
    return Path(tempfile.mkdtemp(prefix="ascend-farm-"))


def built(source: Path, *flags: str, if_possible: Sequence[str] = ()) -> str:
    """Return the program or library that a C file compiles to. Raises FarmError."""
    texts = [path.read_bytes() for path in (source, *sorted(source.parent.glob("*.h")))]
    host = f"{[*flags, *if_possible]} {os.uname().machine} {_libc()}"
    target = cache_folder() / f"{source.stem}-{hash_bytes(b''.join([*texts, host.encode()]))[:16]}"
    if target.exists():
        return str(target)
    # The system's own first: one on PATH may be a wrapper, or a cross compiler.
    path = os.pathsep.join([os.defpath, os.environ.get("PATH", ""), os.path.dirname(sys.executable)])
    compiler = next(filter(None, (shutil.which(name, path=path) for name in _COMPILERS)), None)
    if compiler is None:
        raise FarmError(f"there is no C compiler to build {source.name} with. Install gcc.")
    partial = f"{target}.{os.urandom(4).hex()}"
    for more in dict.fromkeys([tuple(if_possible), ()]):
        argv = [compiler, "-std=gnu11", "-O2", str(source), *flags, *more, "-o", partial]
        done = subprocess.run(argv, env={"PATH": path}, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if not done.returncode:
            break
    else:
        raise FarmError(f"{compiler} cannot build {source.name}: {first_error(done.stdout)}")
    os.replace(partial, target)
    return str(target)


def _libc() -> str | None:
    """Hosts with different systems may share a home folder."""
    return os.confstr("CS_GNU_LIBC_VERSION") if "CS_GNU_LIBC_VERSION" in os.confstr_names else None
