"""Finds the operator sets in a folder."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from farm.planning.limits import require_few_sets
from farm.planning.snapshot import MAX_DEPTH, OUT_MARKER
from tasks import registry
from tasks.core.userfile import read_text
from tasks.cxx.sources import NATIVE_SOURCES
from tasks.errors import InputError
from tasks.plan import command_table

_NOT_SETS = {"build", "dist", "__pycache__", "node_modules"}
_MOST_NAMED = 5
_BUILT_BY_OTHERS = ("extension", "pyproject", "cmake", "operator-package", registry.COMMAND_KIND)


@dataclass(frozen=True)
class SetFolder:
    path: Path
    kind: str
    depth: int = 0
    """How many levels below the target it lies."""


@dataclass
class Finder:
    """Searches folders, and keeps what the user should hear of those that it passed over."""

    _notes: list[str] = field(default_factory=list)
    _passed_over: list[Path] = field(default_factory=list)

    def sets_in(self, folder: Path) -> list[SetFolder]:
        """Find the sets of a folder that the user named: itself if it is one, else those below it."""
        if found := self.search(folder):
            return found
        if kinds := registry.claims(folder):
            self._passed_over = [path for path in self._passed_over if not path.is_relative_to(folder)]
            is_scripted = registry.COMMAND_KIND in kinds and "pyproject" not in kinds
            return [SetFolder(folder, registry.COMMAND_KIND if is_scripted else next(iter(kinds)))]
        markers = ", ".join(dict.fromkeys(marker for marker, _ in registry.KINDS.values()))
        advice = "`farm init kernels` writes a starter. For any other build, give a [[set]] its `command`."
        if any(folder.glob("*.asc")) or any(folder.glob("*/*.asc")):
            advice = "For its .asc files, add an operator-io-contract.json: `farm init kernels` writes an example."
        fault = f"{folder}: no operator set here. A set's folder holds one of {markers}. {advice}"
        raise InputError(fault, *self.notes())

    def search(self, folder: Path, above: tuple[Path, ...] = ()) -> list[SetFolder]:
        """Find the folders at or below this one that are surely sets. `above` holds the real folders on the way."""
        claims = registry.claims(folder)
        depth = len(above)
        if "yes" in claims.values():
            inner = self._inside_pyproject(folder, above) if "pyproject" in claims else []
            return [SetFolder(folder, next(iter(claims)), depth), *inner]
        heard = len(self._notes), len(self._passed_over)
        below = self._below(folder, (*above, folder.resolve()))
        built = _built_by_cmake(folder, below) if "cmake" in claims else []
        has_script = registry.COMMAND_KIND in claims and not re.search(r"\bfarm\s+build\b", _script(folder))
        if has_script and (built or _named_by_script(folder, below)):
            del self._notes[heard[0] :], self._passed_over[heard[1] :]
            return [SetFolder(folder, registry.COMMAND_KIND, depth)]
        if built or ("pyproject" in claims and not below and _has_native_sources(folder)):
            del self._passed_over[heard[1] :]
            apart = [one for one in below if one not in built]
            return [SetFolder(folder, "cmake" if built else "pyproject", depth), *apart]
        if has_script and below:
            self._notes.append(
                f"{folder}: its build.sh is not run, and the sets below it are built apart. If they depend on it, "
                f"write this in a batch file:\n{command_table(folder)}"
            )
        elif "pyproject" in claims or (claims and not below):
            self._passed_over.append(folder)
        return below

    def notes(self) -> list[str]:
        passed = dict.fromkeys(self._passed_over)
        folders = [str(folder) for folder in passed if not any(parent in passed for parent in folder.parents)]
        passed_over = (
            f"not built, since nothing shows them to be operator sets: {_some(folders)}. "
            "To build one, give it a [[set]] with its `kind` or its `command`."
        )
        return [*dict.fromkeys(self._notes), *([passed_over] if folders else [])]

    def _inside_pyproject(self, folder: Path, above: tuple[Path, ...]) -> list[SetFolder]:
        """Find the sets that only the farm can build. Any other may be a part of the package, or vendored code."""
        inner = Finder()._below(folder, (*above, folder.resolve()))
        if names := [one.path.relative_to(folder).as_posix() for one in inner if one.kind == "extension"]:
            self._notes.append(
                f"{folder}: its pyproject.toml is built, and the setup.py projects in it are not built apart: "
                f"{_some(names)}. To build one, name it as a target or give it a [[set]]."
            )
        return [one for one in inner if one.kind not in _BUILT_BY_OTHERS]

    def _below(self, folder: Path, above: tuple[Path, ...]) -> list[SetFolder]:
        with os.scandir(folder) as entries:
            names = sorted(one.name for one in entries if one.name[0] != "." and os.path.isdir(one.path))
        found: list[SetFolder] = []
        for child in (folder / name for name in names if name not in _NOT_SETS):
            if child.is_symlink() and any(passed.is_relative_to(child.resolve()) for passed in above):
                continue
            if _is_foreign(child):
                continue
            if len(above) > MAX_DEPTH:
                self._notes.append(f"{child}: not searched, being over {MAX_DEPTH} folders deep. Name it as a target.")
                continue
            try:
                found += self.search(child, above)
            except PermissionError as error:
                self._notes.append(f"{error.filename}: not searched ({error.strerror}). Check its permissions.")
            require_few_sets(len(found), folder)
        return found


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + (f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED))


def _is_foreign(folder: Path) -> bool:
    """Whether a folder holds deliveries, a virtual environment, or a CMake build tree that is no project itself."""
    if any(os.path.exists(folder / mark) for mark in (OUT_MARKER, "pyvenv.cfg")):
        return True
    return os.path.exists(folder / "CMakeCache.txt") and not registry.claims(folder)


def _built_by_cmake(folder: Path, below: list[SetFolder]) -> list[SetFolder]:
    """Choose the sets that the folder's own CMakeLists.txt builds as parts of itself."""
    from tasks.cxx.cmake_text import folders_built

    parts = [folder / name for name in folders_built(read_text(registry.marker_file(folder, "cmake")))]
    projects = (one for one in below if registry.marker_file(one.path, "cmake").is_file())
    return [one for one in projects if any(one.path.is_relative_to(part) for part in parts)]


def _script(folder: Path) -> str:
    path = registry.marker_file(folder, registry.COMMAND_KIND)
    return re.sub(r"(?m)^[ \t]*#.*", "", read_text(path)) if path.is_file() else ""


def _named_by_script(folder: Path, below: list[SetFolder]) -> bool:
    script = _script(folder)
    names = (re.escape(one.path.relative_to(folder).as_posix()) for one in below)
    return any(re.search(rf"(?<![\w.-]){name}(?![\w.-])", script) for name in names)


def _has_native_sources(folder: Path) -> bool:
    for parent, folders, names in os.walk(folder):
        if any(name.lower().endswith(NATIVE_SOURCES) for name in names):
            return True
        folders[:] = [name for name in folders if name[0] != "." and name not in _NOT_SETS]
        folders[:] = [name for name in folders if not _is_foreign(Path(parent, name))]
    return False
