"""Builds the working folder's wheel through its PEP 517 back end, as pip does, and notes what that opens and runs.

It runs in the toolchain's Python, so it needs only the standard library.
Usage: run_backend.py REPORT WHEEL_FOLDER BACKEND [BACKEND_PATH...]
"""

from __future__ import annotations

import functools
import importlib
import json
import os
import sys
from types import FrameType
from typing import Any

_COPYING = ("shutil.py", "file_util.py")


def main() -> None:
    report, wheel_folder, backend, *backend_path = sys.argv[1:]
    sys.path[:1] = backend_path
    project = os.getcwd() + os.sep
    library = os.path.dirname(os.__file__) + os.sep
    opened: set[str] = set()
    opened_by_project: set[str] = set()
    listed: set[str] = set()
    programs: list[list[str]] = []

    def by_project() -> bool:
        """Whether the project's own code asks, rather than a library that copies or packs the file."""
        frame: FrameType | None = sys._getframe(2)
        while frame:
            name = frame.f_code.co_filename
            if name.endswith(_COPYING) or "-packages" in name:
                return False
            if not name.startswith((library, "<frozen")):
                return name.startswith((project, "<string>")) or not os.path.isabs(name)
            frame = frame.f_back
        return False

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "os.listdir", "os.scandir") and isinstance(arguments[0], (str, bytes, os.PathLike)):
            path = os.path.abspath(os.fsdecode(arguments[0]))
            if event != "open":
                if by_project():
                    listed.add(path)
            elif not (arguments[2] & os.O_WRONLY and arguments[2] & os.O_TRUNC):
                opened.add(path)
                if by_project():
                    opened_by_project.add(path)
        elif event in ("subprocess.Popen", "os.exec", "os.posix_spawn"):
            words = arguments[1]
            programs.append([os.fsdecode(word) for word in ([words] if isinstance(words, (str, bytes)) else words)])
        elif event == "os.system":
            programs.append(["sh", "-c", os.fsdecode(arguments[0])])
        elif event == "os.fork":
            programs.append(["fork"])

    audited = hasattr(sys, "addaudithook")
    if audited:
        sys.addaudithook(audit)
    try:
        module, _, attributes = backend.partition(":")
        hooks: Any = functools.reduce(getattr, filter(None, attributes.split(".")), importlib.import_module(module))
        hooks.build_wheel(wheel_folder)
    finally:
        seen = {"opened": opened, "opened_by_project": opened_by_project, "listed": listed}
        document = {"audited": audited, "programs": list(programs), **{key: sorted(seen[key]) for key in seen}}
        with open(report, "w") as stream:
            json.dump(document, stream)


if __name__ == "__main__":
    main()
