"""The compile and link stages: one recorded command, run in a folder that holds only its inputs."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from tasks.chips import HOST
from tasks.compiling.command import BISHENG, Command
from tasks.errors import StageFailed
from tasks.model import Model
from tasks.stage import Stage

if TYPE_CHECKING:
    from tasks.workspace import Workspace


class CompileSpec(Model):
    command: Command
    output: str
    """Relative to the inputs folder. It has the same path among the outputs."""
    arch: str | None = None
    folders: tuple[str, ...] = ()


def run(spec: CompileSpec, workspace: Workspace) -> None:
    from tasks import host
    from tasks.compiling.outside import OutsideSearch, check_depfile
    from tasks.workspace import require_success

    command, toolchain = spec.command, workspace.toolchain
    cwd = workspace.inputs / command.cwd
    output = workspace.inputs / spec.output
    search = OutsideSearch(command, workspace)
    depfile = cwd / search.arguments.depfile if search.arguments.depfile else workspace.scratch / "depfile"
    for folder in (cwd, output.parent, depfile.parent, *(workspace.inputs / name for name in spec.folders)):
        if search.is_private(os.path.normpath(folder)):
            folder.mkdir(parents=True, exist_ok=True)
    output.unlink(missing_ok=True)
    search.note()

    def expand(text: str) -> str:
        return toolchain.local(text.replace("@{PATH}", toolchain.env["PATH"]).replace("@{tmp}", str(workspace.scratch)))

    env = {name: expand(value) for name, value in command.env.items()}
    # The first keeps this folder's path out of debug information. The second makes GCC list what it read,
    # with no change to the recorded arguments.
    env |= {"PWD": "/proc/self/cwd", "SUNPRO_DEPENDENCIES": os.path.relpath(depfile, cwd)}
    tool = host.driver_command() if (command.tool, spec.arch) == (BISHENG, HOST) else [expand(command.tool)]
    require_success(workspace.run([*tool, *map(expand, command.args)], cwd=cwd, env=env), command.tool)
    if not output.is_file() or not output.stat().st_size:
        raise StageFailed(f"{command.tool} exited 0 but did not write {output.name}", "missing-output")

    check_depfile(depfile, cwd, workspace)
    delivered = workspace.outputs / spec.output
    delivered.parent.mkdir(parents=True, exist_ok=True)
    output.rename(delivered)


STAGE = Stage(version=1, spec=CompileSpec, run=run)
