"""The self-test's checks, as far as they go with no compiler and no farm."""

import ast
import sys
from types import SimpleNamespace

import pytest

from farm.cli.selftest import checks, trial
from farm.cli.selftest.checks import CHECKS
from farm.cli.selftest.trial import Check, Trial
from farm.options import BuildOptions
from farm.planning.targets import read_targets
from tasks import registry
from tasks.core.toolchain import Platform
from tasks.errors import FarmError
from tasks.plan import CaseRequest
from tests.support.paths import ROOT

PROBED = {"soc": "Ascend910B4", "arch": 2201, "devices": 1, "refused_launch": 107000}


class PlanningFarm:
    """Plans each batch, which finds any fault in its tables, and runs nothing."""

    settings = SimpleNamespace(devices=["0:910b4"])

    def __init__(self, desk):
        self.desk, self.stages = desk, []

    def build(self, path, out):
        targets = read_targets([path], BuildOptions(), {})
        sets = {one.request.name: registry.kind(one.kind).plan(one.request, self.desk) for one in targets.sets}
        for found in targets.cases:
            steps = registry.case_type(found.type).plan(
                found.case, CaseRequest(found.base, found.where, sets, self.desk)
            )
            self.stages += [step.stage for step in steps if step.chip]
            for script in (word for word in found.case.command or () if word.endswith(".py")):
                ast.parse((found.base / found.case.path / script).read_text())
        return SimpleNamespace(tasks=[])


@pytest.fixture
def planning(desk, tmp_path, monkeypatch):
    platform = Platform(cpu="aarch64", libc="", python="", python_abi="", bisheng="15", cann="9.0.0 (V100R001)")
    toolchain = SimpleNamespace(name="default", platform=platform, env={}, tools={})
    monkeypatch.setattr(trial.Toolchains, "load", lambda _: SimpleNamespace(probed={"default": toolchain}))
    return Trial(PlanningFarm(desk), tmp_path, {})


def test_each_batch_plans_with_one_case(planning):
    building = [check for check in CHECKS if "build" in check.run.__code__.co_names]
    for check in building:
        assert planning.attempt(Check(check.name, check.run), {}).detail is None, check.name
    assert len(planning.farm.stages) == len([check for check in building if check.name != "cached"]) > 10


def test_each_check_is_documented_and_follows_those_that_it_needs():
    page, earlier = (ROOT / "docs/hardware.md").read_text(), set()
    for check in CHECKS:
        assert check.run.__doc__ and f"`{check.name}`" in page and set(check.after) <= earlier, check.name
        earlier.add(check.name)


@pytest.mark.parametrize(
    ("needs", "status"), [("cann>=9.0", "passed"), ("cann>=9.1", "skipped"), ("torch_npu", "skipped")]
)
def test_a_check_is_skipped_without_what_it_needs(planning, needs, status):
    assert planning.attempt(Check("one", checks.compiler, needs=(needs,)), {}).status == status


@pytest.mark.parametrize(
    ("run", "seen", "message"),
    [
        (checks.arch, {"soc": "Ascend910B"}, "the runtime calls it 'Ascend910B'"),
        (checks.arch, {"arch": 3510}, "compiled for dav-3510"),
        (checks.vector_cores, {"ai_cores": 20, "vector_cores": 20}, "20 vector cores for 20 AI Cores"),
        (checks.visible_devices, {"devices": 8}, "but sees 8"),
        (checks.launch_error, {"refused_launch": 0}, "left no error"),
    ],
)
def test_what_the_probe_must_not_see(planning, run, seen, message):
    planning.record["probe"] = {"910b4": PROBED | seen}
    with pytest.raises(FarmError, match=message):
        run(planning)


@pytest.mark.parametrize(("stages", "status"), [(["compile", "link"], "passed"), (["compile"], "failed")])
def test_splitting_is_not_settled_by_a_command_that_stayed_whole(planning, stages, status):
    planning.record["tasks"] += [{"check": "split", "stage": stage} for stage in stages]
    assert planning.attempt(Check("split", checks.split), {}).status == status


def test_without_redis_it_does_not_advise_a_broker_that_it_would_ignore(planning, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    outcome = planning.attempt(CHECKS[0], {})
    assert outcome.status == "failed" and "apt-get" in outcome.detail and "FARM_BROKER" not in outcome.detail


def test_an_unexpected_exception_fails_only_its_check(planning):
    outcome = planning.attempt(Check("broken", lambda _: {}["soc"]), {})
    assert (outcome.status, outcome.detail) == ("failed", "KeyError: 'soc'")
    assert planning.attempt(Check("next", lambda _: None), {"broken": outcome}).status == "passed"
