"""`python -m tasks.host COMMAND...` runs a build tool with the host driver standing in for bisheng."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tasks.host import CMAKE_PREFIX, driver_command

USAGE = """usage: python -m tasks.host COMMAND [ARGUMENT...]
Runs COMMAND with `bisheng` and CMake's ASC package replaced by those of the host architecture.
Example: python -m tasks.host pip wheel --no-build-isolation --no-deps ./operator-sk-adapted"""


def main(command: list[str]) -> int:
    if not command or command[0] in ("-h", "--help"):
        print(USAGE)
        return 0 if command else 2
    with tempfile.TemporaryDirectory(prefix="farm-host-") as folder:
        launcher = Path(folder, "bisheng")
        launcher.write_text(f'#!/bin/sh\nexec {shlex.join(driver_command())} "$@"\n', encoding="utf-8")
        launcher.chmod(0o755)
        env = {name: value for name, value in os.environ.items() if name != "SK_TARGET_CHIPS"}
        env["SK_NPU_ARCHS"] = "host"
        for name, first in (("PATH", folder), ("CMAKE_PREFIX_PATH", str(CMAKE_PREFIX))):
            env[name] = os.pathsep.join(filter(None, [first, env.get(name)]))
        try:
            return subprocess.call(command, env=env)
        except OSError as error:
            print(f"cannot run {command[0]}: {error.strerror}. Check that it is on PATH.", file=sys.stderr)
            return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
