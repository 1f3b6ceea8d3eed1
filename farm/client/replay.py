"""Lays a task's exact inputs out in a local folder, with its command, and runs it there."""

from __future__ import annotations

import contextlib
import json
import shlex
import shutil
from pathlib import Path

from pydantic import Field

from farm.client.session import Session
from farm.ledger.records import Task
from farm.planning.contents import Steps
from farm.worker.step import lay_out, needed_outputs, prepare, run_step
from tasks import registry
from tasks.ascend.chips import HOST
from tasks.ascend.devices.discover import discover
from tasks.ascend.devices.lock import try_lock
from tasks.core.conditions import INPUT, ConditionSets
from tasks.core.device import Device
from tasks.core.files import digest_of, hash_file
from tasks.core.model import Model
from tasks.core.status import SUCCESS
from tasks.core.toolchain import Toolchain
from tasks.core.tree import Trees
from tasks.core.workspace import Workspace
from tasks.errors import InputError
from tasks.plan import Step

_TASK_FILE = "task.json"


class Replayed(Model):
    format: int = Field(1, alias="schema")
    task: str
    folder: Path
    status: str
    """How the replay ended, or `not-run` if it was only laid out."""
    error: str | None = None
    same_platform: bool
    same_outputs: bool | None = None
    """Whether the outputs equal the farm's. None unless both this run and the farm's passed."""
    script: Path | None = None


def replay(session: Session, task: Task, folder: Path, *, run: bool) -> Replayed:
    ledger = session.ledger
    needs = ledger.tasks(task.batch, task.needs)
    if not all(need.meets_needs for need in needs) or (
        task.result and task.result.reason == "invalid-input" and not task.result.task
    ):
        raise InputError(
            f"{task.id} has no inputs to lay out: its set is invalid, or a task that it needs has not passed."
        )
    step = Steps(session.store.read).of(task.info)
    header = ledger.batch(task.batch).header
    toolchains = list(session.toolchains().probed.values())
    same = [one for one in toolchains if task.state.platform in one.platform.variants]
    toolchain = next(iter([one for one in toolchains if one.name == step.toolchain] or same or toolchains))

    folder = _emptied(folder)
    (folder / _TASK_FILE).write_text(
        json.dumps({"schema": 1, "task": task.id, "step": step.model_dump(by_alias=True)}, indent=1)
    )
    workspace = Workspace(folder, toolchain, step.timeout or header.timeout)
    inputs = prepare(step, needed_outputs(needs), workspace, session.store, Trees(session.store.read))
    # A command that is run by hand has no one to supply what the scan missed.
    recorded = ConditionSets(session.store.read).merged(task.result.observed) if task.result else {}
    supplied = {name: inputs.spare.files[name] for name in inputs.spare.files if INPUT + name in recorded}
    lay_out(
        {name: supplied[name] for name in supplied.keys() - inputs.keyed.keys() - step.unkeyed.keys()},
        workspace.inputs,
        session.store,
    )
    script = _write_script(step, workspace)
    same_platform = bool(same) or task.state.platform is None
    laid_out = Replayed(
        schema=1, task=task.id, folder=folder, status="not-run", same_platform=same_platform, script=script
    )
    if not run:
        return laid_out

    with contextlib.ExitStack() as stack:
        if step.chip not in (None, HOST):
            workspace.devices = _take_devices(step, toolchain, session.settings.device_locks, stack)
            workspace.device = workspace.devices[0]
        result = run_step(step, workspace, inputs, structural=header.structural)
    _write_script(step, workspace)  # It needs the folders that the outputs took with them.
    (folder / "log.txt").write_bytes(workspace.log.content())
    same_outputs = None
    if result.status in SUCCESS and task.result and task.status in SUCCESS:
        files = (path for path in workspace.outputs.rglob("*") if path.is_file())
        made = {path.relative_to(workspace.outputs).as_posix(): hash_file(path) for path in files}
        same_outputs = made == {path: digest_of(reference) for path, reference in task.result.outputs.items()}
    return laid_out.model_copy(update={"status": result.status, "error": result.error, "same_outputs": same_outputs})


def _emptied(folder: Path) -> Path:
    """Prepare an empty folder for a replay.

    A folder that is in use is refused, even an earlier replay's: it may hold the user's edits.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{folder}: not empty. Remove it, or give another folder with --dir.")
    except OSError as error:
        raise InputError(f"{folder}: cannot be used ({error.strerror}). Give another folder with --dir.") from None
    return folder.resolve()


def _write_script(step: Step, workspace: Workspace) -> Path | None:
    """Write the step's command as a script to edit and run by hand, if it has just one."""
    stage = registry.stage(step.stage)
    if stage.invocation is None:
        return None
    argv, cwd, env = stage.invocation(stage.spec.model_validate(step.spec), workspace)
    variables = [f"{name}={value}" for name, value in workspace.environment(env).items()]
    script = workspace.root / "command.sh"
    run = shlex.join([shutil.which("env") or "env", "-i", *variables])
    script.write_text(f"#!/bin/sh\ncd {shlex.quote(str(cwd))} || exit\nexec {run} \\\n  {shlex.join(argv)}\n")
    script.chmod(0o755)
    return script


def _take_devices(step: Step, toolchain: Toolchain, locks: Path, stack: contextlib.ExitStack) -> list[Device]:
    by_soc: dict[str | None, list[Device]] = {}
    for device in sorted(discover(toolchain.env).devices, key=lambda device: device.logical_id):
        if device.usable and step.chip in (device.soc, device.family) and (lock := try_lock(device, locks)):
            stack.callback(lock.close)
            by_soc.setdefault(device.soc, []).append(device)
            if len(by_soc[device.soc]) == step.devices:
                return by_soc[device.soc]
    lack = f"no free, usable {step.chip} NPU" if step.devices == 1 else f"no {step.devices} free {step.chip} NPUs"
    raise InputError(f"this host has {lack}. The inputs are laid out; replay on one that has.")
