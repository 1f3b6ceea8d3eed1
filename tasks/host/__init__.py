"""The `host` architecture: a driver that takes bisheng's arguments, and a CPU subset of Ascend C and ACL."""

from __future__ import annotations

import sys
from pathlib import Path

_FOLDER = Path(__file__).resolve().parent

CMAKE_PREFIX = _FOLDER / "cmake"
"""Holds the CMake package `ASC` and the files that define the language."""


def driver_command() -> list[str]:
    """What to run in place of `bisheng`. Isolated, so that no module of the user's project is imported."""
    return [sys.executable, "-I", "-S", str(_FOLDER / "driver.py")]


def cmake_arguments() -> list[str]:
    """What to add to `cmake -S ... -B ...` to build an ASC project for `host`."""
    return [
        "--no-warn-unused-cli",
        f"-DASC_DIR:PATH={CMAKE_PREFIX}",
        f"-DFARM_HOST_PYTHON:FILEPATH={sys.executable}",
        "-DCMAKE_ASC_ARCHITECTURES:STRING=host",
        "-DCMAKE_EXPORT_COMPILE_COMMANDS:BOOL=ON",
    ]
