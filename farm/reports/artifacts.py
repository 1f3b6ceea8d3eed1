"""Which artifacts people come for, and what each is called when it is downloaded alone."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Literal, TypedDict

Kind = Literal["product", "result", "other"]

_PRODUCT_FOLDERS = ("standalone/", "packages/", "outputs/")
_RESULT = re.compile(r"cases/[^/]+/[^/]+/[^/]+")
_SET_FOR_ONE_CHIP = re.compile(r"[^/]+/[^/@]+@([^/]+)/")
_FOLDER_FOR_ONE_CHIP = re.compile(r"standalone/[^/]+/([^/]+)/|cases/([^/]+/[^/]+)/")
# pip and the loader find these by their names.
_KEEPS_ITS_NAME = re.compile(r"\.(whl|so(\.\d+)*)$")
_SUFFIX = re.compile(r"((\.tar)?\.[A-Za-z]\w*)?$")
# Each report asks again.
_KINDS_KEPT = 2**13


class ShownArtifact(TypedDict):
    """An artifact as the pages list it. It is a plain dict, since every build lists thousands."""

    path: str
    sha256: str | None
    task: str | None
    kind: Kind
    name: str
    """The name that a download gets."""
    removed: bool
    """The store no longer holds it."""


def shown_artifact(path: str, sha256: str | None, task: str | None, *, removed: bool = False) -> ShownArtifact:
    kind, name = kind_of(path), download_name(path)
    return {"path": path, "sha256": sha256, "task": task, "kind": kind, "name": name, "removed": removed}


@lru_cache(_KINDS_KEPT)
def kind_of(path: str) -> Kind:
    """Tell wheels, executables and packages from the results of cases, and both from all the rest."""
    if path.endswith(".whl") or path.startswith(_PRODUCT_FOLDERS):
        return "product"
    return "result" if path.startswith("cases/") and _RESULT.fullmatch(path) else "other"


def listing_order(path: str) -> tuple[int, bool, int, str]:
    """Sort by this key to put first what most readers look for."""
    kind = ("product", "result", "other").index(kind_of(path))
    return kind, not path.startswith("wheels/"), path.count("/"), path


def download_name(path: str) -> str:
    """Name a file so that it still says which chip it is for, once it is out of its folder."""
    name = path.rpartition("/")[2]
    if "@" not in path and not path.startswith(("standalone/", "cases/")):
        return name
    found = _FOLDER_FOR_ONE_CHIP.match(path) or _SET_FOR_ONE_CHIP.match(path)
    place = "".join(found.groups("")).replace("/", "-") if found else ""
    if place in name or _KEEPS_ITS_NAME.search(name):
        return name
    return _SUFFIX.sub(lambda suffix: f"-{place}{suffix[0]}", name, count=1)
