"""A set of files seen as folders, and the stored listings that steps name their spare files by."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from functools import cached_property, lru_cache

from tasks.core.files import Files, Read, hash_bytes, stays_inside

FOLDER = "folder"
ABSENT = "absent"

_TREES_KEPT = 16


class Tree:
    def __init__(self, files: Files) -> None:
        """A path whose reference is FOLDER is a folder, which may be empty."""
        self._paths = files
        self.files = {path: files[path] for path in files if files[path] != FOLDER}

    @cached_property
    def folders(self) -> dict[str, set[str]]:
        """The names in each folder. The top one is the empty path."""
        folders: dict[str, set[str]] = {"": set()}
        for path in self._paths:
            while path:
                path, _, name = path.rpartition("/")
                is_known = path in folders
                folders.setdefault(path, set()).add(name)
                if is_known:
                    break
        return {path: set() for path in self._paths if path not in self.files} | folders

    def paths_in(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" if folder else name for name in self.folders.get(folder, ())]

    def state(self, path: str) -> str:
        """Return a file's reference, FOLDER or ABSENT."""
        return self.files.get(path) or (FOLDER if path in self.folders else ABSENT)

    def listing(self, folder: str) -> str:
        """Return a digest of a folder's names. A checkout and a plain copy of it give the same."""
        return digest_of_names(self.folders.get(folder, set()) - {".git"})


class Trees:
    """Reads stored listings, and keeps the last few."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self.of = lru_cache(_TREES_KEPT)(self._load)

    def _load(self, listings: tuple[str, ...]) -> Tree:
        """Lay listings over each other. An empty reference removes a file."""
        loaded = (json.loads(self._read(listing))["files"] for listing in listings)
        files = {name: reference for one in loaded for name, reference in one.items()}
        return Tree({name: reference for name, reference in files.items() if reference and stays_inside(name)})


def pack_listing(files: Files) -> bytes:
    return json.dumps({"schema": 1, "files": files}, sort_keys=True).encode()


def digest_of_names(names: Iterable[str]) -> str:
    return hash_bytes(os.fsencode("\0".join(sorted(names))))
