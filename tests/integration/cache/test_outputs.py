"""A command's outputs may take their folders with them, and never anything else."""

import pytest

from tasks.cxx.command import Command
from tasks.plan import Step
from tasks.stages.command import CommandSpec
from tests.support.desk import Desk


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    return Desk(tmp_path_factory.mktemp("outputs"))


@pytest.mark.parametrize(
    ("outputs", "first", "kept"),
    [
        (["a/b/x"], "", []),
        (["a/b/x", "a/b/y", "a/c/z", "top"], "", []),
        (["数据/x", "src/gen/y"], "", []),
        (["a/b/x"], "echo a/b/x.d >a/b/x.d; echo a/more >a/more", ["a/b/x.d", "a/more"]),
        (["link/x"], "rmdir link; mkdir real; ln -s real link", []),
        (["link/b/x", "link/y"], "mv link real; ln -s real link", []),
    ],
)
@pytest.mark.parametrize("keeps_all", [False, True])
def test_the_outputs_are_those_that_were_asked_for(desk, outputs, first, kept, keeps_all):
    script = f'{first}\nfor name; do echo "$name" >"$name"; done'
    command = Command(tool="sh", args=("-c", script, "sh", *outputs))
    spec = CommandSpec(command=command, outputs=outputs, keeps_all=keeps_all and "link" not in first)
    ran = desk.run_one(Step(name="s", stage="command", spec=spec.model_dump(), inputs={"src/k.c": desk.add(b"")}), {})
    assert ran.status == "passed", ran.log
    expected = {name: f"{name}\n" for name in outputs + (kept if keeps_all else [])}
    assert {name: desk.read(reference).decode() for name, reference in ran.outputs.items()} == expected
    assert (ran.workspace.inputs / "src/k.c").exists()
    assert ran.workspace.cacheable and desk.holds(ran)


def test_a_folder_behind_a_link_stays(desk):
    command = Command(tool="sh", args=("-c", "mv link real; ln -s real link; echo >link/b/x"))
    spec = CommandSpec(command=command, outputs=["link/b/x"])
    ran = desk.run_one(Step(name="s", stage="command", spec=spec.model_dump()), {})
    assert list(ran.outputs) == ["link/b/x"] and (ran.workspace.inputs / "real/b").is_dir()
