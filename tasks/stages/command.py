"""The command stage: one command, run in a folder that holds only its inputs. Compile and link are cases of it."""

from __future__ import annotations

import os
import posixpath
import re
from dataclasses import replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from pydantic import field_validator, model_validator

from tasks.ascend.chips import HOST
from tasks.core.files import stays_inside
from tasks.core.model import Model
from tasks.cxx.command import BISHENG, EXIT_STATUS, PRINTED, WORKING_FOLDER, Command, parse
from tasks.errors import StageFailed
from tasks.stage import Invocation, Stage

if TYPE_CHECKING:
    from tasks.core.process import Finished
    from tasks.core.workspace import Workspace


class CommandSpec(Model):
    command: Command
    outputs: tuple[str, ...]
    """The files that it must write, relative to the inputs folder. They keep those paths as the task's outputs.
    The first may not be empty."""
    arch: str | None = None
    folders: tuple[str, ...] = ()
    """Folders that must exist, although they hold no input."""
    keeps_all: bool = False
    """Keep every other file that it writes too, and what it prints, for a build that is waiting for them."""

    @model_validator(mode="before")
    @classmethod
    def _read_one_output(cls, spec: Any) -> Any:
        """Accept a single `output`, which is how the first release stored compile and link steps."""
        return {**spec, "outputs": [spec["output"]]} if isinstance(spec, dict) and "output" in spec else spec

    @field_validator("outputs")
    @classmethod
    def _inside(cls, outputs: tuple[str, ...]) -> tuple[str, ...]:
        if not all(map(stays_inside, outputs)):
            raise ValueError("an output must lie in the task's folder")
        return outputs


def invocation(spec: CommandSpec, workspace: Workspace) -> Invocation:
    """Spell the command for this worker, and make the folders that it needs."""
    from tasks import host

    command, toolchain = spec.command, workspace.toolchain
    depfile = parse(command.args, {}, lambda _: None).depfile
    written = [*spec.outputs, *([command.path(depfile)] if depfile else [])]
    for folder in {command.cwd, *spec.folders, *map(posixpath.dirname, written)}:
        if stays_inside(folder):
            os.makedirs(f"{workspace.inputs}/{folder}", exist_ok=True)

    def expand(text: str) -> str:
        return toolchain.local(text.replace("@{PATH}", toolchain.env["PATH"]).replace("@{tmp}", str(workspace.scratch)))

    tool = host.driver_command() if (command.tool, spec.arch) == (BISHENG, HOST) else [expand(command.tool)]
    # Setting PWD keeps this folder's path out of debug information.
    env = {name: expand(value) for name, value in command.env.items()} | {"PWD": WORKING_FOLDER}
    return Invocation([*tool, *map(expand, command.args)], workspace.inputs / command.cwd, env)


def run(spec: CommandSpec, workspace: Workspace) -> None:
    from tasks import host
    from tasks.core.workspace import require_success

    argv, cwd, env = invocation(spec, workspace)
    if workspace.observer:
        workspace.observer.fixed_folders.update(spec.folders)
    for name in spec.outputs:
        (workspace.inputs / name).unlink(missing_ok=True)
    if spec.keeps_all and (lacking := re.search(r"@\{([\w-]+)\}", " ".join([*argv, *env.values()]))):
        raise StageFailed(f"the command names {lacking[1]}, which this worker does not have.", "invalid-input")
    on_host = (spec.command.tool, spec.arch) == (BISHENG, HOST)
    env |= host.driver_variables() if on_host else {}
    finished = workspace.run(argv, cwd=cwd, env=env, name="the host compiler" if on_host else "")
    if spec.keeps_all:
        _keep_the_rest(spec, workspace, finished)
    require_success(finished, spec.command.tool)
    for name in spec.outputs:
        output = workspace.inputs / name
        if not output.is_file() or (not output.stat().st_size and name == spec.outputs[0]):
            raise StageFailed(f"{spec.command.tool} exited 0 but did not write {output.name}", "missing-output")
        moved = _with_its_own_folders(name, workspace) if len(spec.outputs) == 1 else name
        os.makedirs(f"{workspace.outputs}/{posixpath.dirname(moved)}", exist_ok=True)
        os.rename(f"{workspace.inputs}/{moved}", f"{workspace.outputs}/{moved}")


def _with_its_own_folders(name: str, workspace: Workspace) -> str:
    """Find the outermost folder that holds only this file. To move that is quicker than to make and remove folders."""
    folders = list(accumulate(name.split("/")[:-1], posixpath.join))
    if any(folder.endswith(".") or os.path.islink(f"{workspace.inputs}/{folder}") for folder in folders):
        return name
    for folder in reversed(folders):
        if len(os.listdir(f"{workspace.inputs}/{folder}")) > 1 or os.path.lexists(f"{workspace.outputs}/{folder}"):
            break
        name = folder
    return name


def _keep_the_rest(spec: CommandSpec, workspace: Workspace, finished: Finished) -> None:
    def portable(text: bytes) -> bytes:
        up = "../" * (spec.command.cwd.count("/") + 1)
        return os.fsencode(workspace.toolchain.portable(os.fsdecode(text).replace(f"{workspace.inputs}/", up)))

    if finished.output:
        (workspace.outputs / PRINTED).write_bytes(portable(finished.output))
    if finished.status:
        workspace.details[EXIT_STATUS] = finished.status
    depfile = parse(spec.command.args, {}, lambda _: None).depfile
    for name in set(workspace.observer.written() if workspace.observer else ()).difference(spec.outputs):
        kept = workspace.outputs / name
        kept.parent.mkdir(parents=True, exist_ok=True)
        (workspace.inputs / name).rename(kept)
        if name.endswith(".d") or (depfile and name == spec.command.path(depfile)):
            kept.write_bytes(portable(kept.read_bytes()))


STAGE = Stage(version=1, spec=CommandSpec, run=run, invocation=invocation)
COMPILE = LINK = replace(STAGE, builds_wheel=True)
