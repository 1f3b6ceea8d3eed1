"""The bind stage, and the compile and link steps that follow from its recording."""

from __future__ import annotations

import posixpath
import shutil
from typing import TYPE_CHECKING

from tasks.core.files import Files, Read
from tasks.plan import Step, is_chosen
from tasks.stage import Stage
from tasks.stages.builds.preparation import NEEDS_FOLDER
from tasks.stages.wheels.specs import CHANGES, RECORDING, ProjectSpec, Recorded, Recording

if TYPE_CHECKING:
    from tasks.core.workspace import Workspace
    from tasks.cxx.inputs import InputFinder
    from tasks.cxx.parts import Parts


def run(spec: ProjectSpec, workspace: Workspace) -> None:
    # Imported here, because a submitter needs only `expand`.
    from tasks.stages.wheels.recording import record

    if (needed := workspace.inputs / spec.project / NEEDS_FOLDER).is_dir():
        # The steps that follow get only this step's own inputs and outputs.
        shutil.copytree(needed, workspace.outputs / spec.project / NEEDS_FOLDER)
    record(spec, workspace)


def expand(spec: ProjectSpec, step: Step, outputs: Files, read: Read) -> list[Step]:
    # Imported here, because a submitter that recalls the expansion needs none of it.
    from tasks.cxx.inputs import InputFinder

    if RECORDING not in outputs:
        return []
    recording = Recording.model_validate_json(read(outputs[RECORDING]))
    tree = step.inputs | step.unkeyed
    tree |= {path: outputs[path] for path in outputs if path.startswith(f"{spec.project}/{NEEDS_FOLDER}/")}
    if recording.whole:
        return [Step(name="whole", stage="whole", spec=step.spec, inputs=tree, spare=step.spare)]

    tree |= {path: outputs[path] for path in recording.written}
    finder = InputFinder(tree, read)
    spare = (*step.spare, *([outputs[CHANGES]] if CHANGES in outputs else []))

    def step_for(name: str, recorded: Recorded, needs: list[str], stage: str, source: str | None = None) -> Step:
        # A plan of the first release lists no spare files, so nothing could be supplied later.
        inputs = finder.inputs_of(recorded.command) if step.spare else tree
        return Step(
            name=name,
            stage=stage,
            entry=recorded.entry,
            arch=recorded.arch,
            source=source,
            spec={
                "command": recorded.command.model_dump(),
                "outputs": [recorded.output],
                "arch": recorded.arch,
                "folders": finder.include_folders(recorded.command, inputs),
            },
            inputs=inputs,
            spare=spare,
            needs=tuple(needs),
        )

    steps = []
    for position in sorted(_wanted(recording, step.only)):
        recorded, name = recording.commands[position], f"command-{position}"
        needs = [f"command-{need}" for need in recorded.needs]
        if parts := _parts(spec, recording, recorded, finder):
            for number, part in enumerate(parts.compiles):
                one = recorded.model_copy(update={"command": part.command, "output": part.output})
                steps.append(step_for(f"{name}-{number}", one, [], "compile", posixpath.normpath(part.source)))
                needs.append(steps[-1].name)
            recorded = recorded.model_copy(update={"command": parts.link})
        steps.append(step_for(name, recorded, needs, "link" if needs else "compile"))
    return steps


def _parts(spec: ProjectSpec, recording: Recording, recorded: Recorded, finder: InputFinder) -> Parts | None:
    """Split a command with several sources, unless a variable names more, or another command makes one."""
    from tasks.cxx.parts import parts_of, setting_in

    command, arguments = recorded.command, finder.arguments(recorded.command)
    if len(arguments.sources) < 2 or not (parts := parts_of(command, setting_in(spec.env))):
        return None
    made = {recording.commands[need].output for need in recorded.needs}
    is_settled = made.isdisjoint(map(command.path, (*arguments.sources, *arguments.forced)))
    return parts if is_settled and arguments.sources == [part.source for part in parts.compiles] else None


def _wanted(recording: Recording, only: tuple[str, ...]) -> set[int]:
    pending = [module.command for module in recording.modules.values() if is_chosen(module.entry, only)]
    wanted: set[int] = set()
    while pending:
        position = pending.pop()
        if position not in wanted:
            wanted.add(position)
            pending += recording.commands[position].needs
    return wanted


STAGE = Stage(version=1, spec=ProjectSpec, run=run, expand=expand, builds_wheel=True)
