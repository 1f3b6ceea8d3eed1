"""Runs one step in a workspace, and says how it ended. A worker and `farm replay` both do it this way."""

from __future__ import annotations

import errno
import os
import re
import stat
import traceback
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from farm.ledger.records import Result, Task
from farm.store import BlobLost, Store
from farm.store.deadline import answered, stopped_by, within_deadline
from farm.worker.diagnosis import may_be_the_hosts_fault
from tasks import registry
from tasks.core.conditions import VARIABLE, VARIABLES, Host
from tasks.core.credentials import hidden, secrets_in
from tasks.core.digests import host_digests
from tasks.core.disk import ran_out_of_room
from tasks.core.files import RUN_BIT, Files, hash_file, stays_inside
from tasks.core.observing.findings import Findings
from tasks.core.observing.observer import REPORT_ALL_VARIABLES, Observer, why_not_possible
from tasks.core.observing.texts import note_texts
from tasks.core.status import Status
from tasks.core.toolchain import Toolchain
from tasks.core.tree import Tree, Trees
from tasks.core.workspace import Workspace
from tasks.errors import FarmError, InputError, Interrupted, StageFailed, ToolTimeout, Unreachable
from tasks.plan import Step

_KILLED = re.compile(r"killed by signal 9\b|Killed signal terminated program|unable to execute command: Killed")
_LOG_END_BYTES = 8192
_MOST_REFUSALS = 3
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH")


class ToolKilled(FarmError):
    """Something other than the farm killed the tool, which is how running out of memory looks."""


def needed_outputs(needs: Iterable[Task]) -> Files:
    return {path: reference for need in needs if need.result for path, reference in need.result.outputs.items()}


def lay_out(files: Files, folder: Path, store: Store) -> None:
    within_deadline(store, lambda: _lay_out(files, folder, store))


def _lay_out(files: Files, folder: Path, store: Store) -> None:
    made = {str(folder)}
    for name, reference in files.items():
        if not stays_inside(name):
            raise StageFailed(f"the input '{name}' would lie outside the task's folder", "invalid-input")
        path = f"{folder}/{name}"
        if (parent := path.rpartition("/")[0]) not in made:
            os.makedirs(parent, exist_ok=True)
            made.add(parent)
        store.copy_to(reference, path)


@dataclass(frozen=True)
class Inputs:
    """The files that a step runs on, and the way to their content."""

    keyed: Files
    """The step's inputs, with the outputs of the tasks that it needs."""
    spare: Tree
    store: Store


def toolchain_for(step: Step, toolchain: Toolchain) -> Toolchain:
    """Return a toolchain with the step's ambient variables, if it has any."""
    if step.ambient is None:
        return toolchain
    env = {name: toolchain.local(value) for name, value in step.ambient.items()}
    return toolchain.model_copy(update={"env": env | {"LANG": "C.UTF-8", REPORT_ALL_VARIABLES: "1"}})


def prepare(step: Step, needed: Files, workspace: Workspace, store: Store, trees: Trees) -> Inputs:
    """Put a step's inputs in its workspace."""
    inputs = Inputs(step.inputs | needed, trees.of(step.spare), store)
    lay_out(step.unkeyed | inputs.keyed, workspace.inputs, store)
    workspace.toolchain = toolchain_for(step, workspace.toolchain)
    workspace.log.secrets = [*workspace.toolchain.secrets.values(), *secrets_in(step.spec)]
    return inputs


def run_step(
    step: Step,
    workspace: Workspace,
    inputs: Inputs,
    *,
    structural: bool,
    driving: AbstractContextManager[None] | None = None,
) -> Result:
    """Run a step's stage, and return its result without outputs or log. Its conditions are left in the workspace.

    The stage runs inside `driving`. Raises Interrupted; and Unreachable, BlobLost or ToolKilled, for faults that are
    not the work's.
    """
    stage = registry.stage(step.stage)
    observer = Observer(
        workspace.root, workspace.inputs, inputs.spare, stopped_by(workspace.stop)(inputs.store.copy_to)
    )
    obstacle = why_not_possible() if stage.cacheable else None
    if stage.cacheable and not obstacle:
        workspace.observer = observer
    else:
        within_deadline(inputs.store, observer.supply_all)
    error: str | None
    try:
        with driving or nullcontext():
            stage.run(stage.spec.model_validate(step.spec), workspace)
        if stage.cacheable:
            # A tool may ignore a write that failed, and what it left must not be cached.
            _require_room(workspace, "what the task wrote may be cut short")
    except (Interrupted, Unreachable, BlobLost):
        raise
    except ToolTimeout as timeout:
        setting = "the case's `timeout`" if stage.is_case and step.timeout else "--timeout"
        status, error, reason = Status.TIMEOUT, f"{timeout} If it needs more, raise {setting}.", None
    except (StageFailed, InputError) as failure:
        _require_room(workspace, failure, workspace.log.tail(_LOG_END_BYTES)[1])
        if _KILLED.search(str(failure)):
            raise ToolKilled(f"the tool was killed from outside ({failure})") from None
        status, error, reason = Status.FAILED, str(failure), getattr(failure, "reason", "invalid-input")
    except Exception as bug:
        if isinstance(bug, OSError) and bug.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ENOMEM):
            raise Unreachable(f"the worker's disk or memory failed: {bug.strerror}") from None
        with suppress(OSError):  # The bug may be that the folder is gone.
            _require_room(workspace, bug)
        workspace.log.line(traceback.format_exc())
        error = f"the {step.stage} stage broke: {type(bug).__name__}: {bug}. Please report it with this log."
        status, reason = Status.FAILED, "internal"
    else:
        fake = structural or workspace.structural or workspace.toolchain.platform.structural
        status, error, reason = Status.STRUCTURAL_PASSED if fake else Status.PASSED, None, None
    if workspace.given and obstacle:
        workspace.refuse_caching(f"this worker cannot observe what a build reads: {obstacle}")
    elif observer.events:
        _note_conditions(step, workspace, inputs, observer, passed=error is None)
    if error:
        error = _without_own_folders(error, step, workspace)
        error = hidden(error, workspace.log.secrets).encode("utf-8", "replace").decode()
        workspace.log.line(f"farm: {error}")
    suspect = reason in ("tool-error", "missing-output") and may_be_the_hosts_fault(
        workspace.last, is_case=stage.is_case, is_compiler=stage.invocation is not None
    )
    return Result(
        status=status,
        error=error,
        reason=reason,
        suspect=suspect,
        tolerated=error is not None and reason != "internal" and _write_error(step, workspace, error),
        details=workspace.details,
        notes=tuple(workspace.notes),
    )


def _require_room(workspace: Workspace, effect: object, output: bytes = b"") -> None:
    """Raise Unreachable if the disk is full, or if a failed tool's output shows that it was."""
    if ran_out_of_room(output, workspace.root):
        raise Unreachable(f"the worker's disk is full: {effect}") from None


def _write_error(step: Step, workspace: Workspace, error: str) -> bool:
    """Leave a step's error for the steps that need it. Returns False if the step does not ask for that."""
    if step.error_output is None or not stays_inside(step.error_output):
        return False
    file = workspace.outputs / step.error_output
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(error, encoding="utf-8")
    return True


def _without_own_folders(error: str, step: Step, workspace: Workspace) -> str:
    """Name the files in the error of a running build, or of one of its compiles, from the top of the project."""
    if step.ambient is not None:
        up = "../" * (step.spec["command"]["cwd"].count("/") + 1)
        return re.sub(rf"(?<![\w./]){re.escape(up)}(?=set/|build/)(set/(_/)*){{0,2}}", "", error)
    if registry.stage(step.stage).drives_build:
        return error.replace(f"{workspace.inputs / step.spec.get('project', '')}/", "")
    return error


def _note_conditions(step: Step, workspace: Workspace, inputs: Inputs, observer: Observer, *, passed: bool) -> None:
    tree = Tree(inputs.spare.files | step.unkeyed) if step.unkeyed else inputs.spare
    toolchain = workspace.toolchain
    if step.ambient is not None:
        searched = {name: toolchain.env[name] for name in _SEARCH_PATHS if name in toolchain.env}
        toolchain = toolchain.model_copy(update={"env": searched})
    findings = Findings(observer, toolchain, inputs.keyed, step.unkeyed, tree)
    note_texts(findings, observer, workspace.given)
    # What a step sets itself is in its key.
    own = {VARIABLE + name for name in workspace.given if name not in workspace.toolchain.env}
    if step.ambient is not None:
        # Only those that were asked for count.
        host = Host(workspace.toolchain)
        findings.conditions |= {name: host.value(name) for name in findings.conditions if name.startswith(VARIABLE)}
        own |= {VARIABLES, *(VARIABLE + name for name in (*_SEARCH_PATHS, "LANG", REPORT_ALL_VARIABLES))}
    workspace.conditions |= {name: value for name, value in findings.conditions.items() if name not in own}
    for why in list(dict.fromkeys(findings.refusals))[:_MOST_REFUSALS] if passed else ():
        workspace.refuse_caching(why.encode("utf-8", "replace").decode())
    host_digests().save()


def store_outputs(folder: Path, store: Store) -> Files:
    """Store the files of a folder. Links are left out, since one could lead anywhere on the worker."""
    statuses = {
        f"{parent}/{name}": os.lstat(f"{parent}/{name}") for parent, _, names in os.walk(folder) for name in names
    }
    files = {path: status for path, status in statuses.items() if stat.S_ISREG(status.st_mode)}
    # A second name means an input that is passed on, as a wheel's modules are, and so is probably stored already.
    # This may run within the store's deadline, to which a long hash must not look like a hang.
    known = {path: hash_file(path, answered) for path, status in files.items() if status.st_nlink > 1}
    lacking = store.lacking(set(known.values())) if known else set()
    outputs = {}
    for path, status in sorted(files.items()):
        digest = known[path] if path in known and known[path] not in lacking else store.put_file(path)
        name = path[len(str(folder)) + 1 :].encode("utf-8", "replace").decode()
        outputs[name] = digest + RUN_BIT if status.st_mode & stat.S_IXUSR else digest
    return outputs
