"""What happens when a build goes wrong, and how a user steers it."""

import json
import os
import pty
import re
import signal
import subprocess

from tests.support.farm import FARM, is_alive, until
from tests.support.sets import adapted_set, append, write

ARCH = ("--arch", "dav-2201")


def statuses(ran):
    return {(task["stage"], task["entry"]): task["status"] for task in ran.tasks()}


def broken(farm, **markers):
    farm.standin("bisheng")
    tree = adapted_set(farm.cwd / "ops", ["good", *markers])
    for entry, marker in markers.items():
        append(tree / f"csrc/{entry}.asc", f"// STANDIN_{marker}\n")
    return tree


def test_each_broken_kernel_fails_alone_and_is_never_cached(farm):
    broken(farm, wrong="FAIL", silent="NO_OUTPUT", noisy="NOISY", stuck="HANG")
    ran = farm.build("ops", *ARCH, "--timeout", 8, expect=1)
    assert statuses(ran) == {
        ("bind", None): "passed",
        ("compile", "good"): "passed",
        **{("compile", entry): "failed" for entry in ("wrong", "silent", "noisy")},
        ("compile", "stuck"): "timeout",
        ("wheel", None): "skipped",
    }
    tasks = {task["entry"]: task for task in ran.tasks("compile")}
    assert tasks["wrong"]["error"] == "csrc/wrong.asc:3:5: error: use of undeclared identifier 'oops'"
    assert tasks["wrong"]["error"] in ran.stderr
    assert f"farm-out/{tasks['wrong']['log']}" in ran.stderr
    assert "did not write" in tasks["silent"]["error"]
    assert {task["attempts"] for task in tasks.values()} == {1}
    assert not ran.wheels()
    assert len(farm.tool_pids()) == 3
    assert not any(map(is_alive, farm.tool_pids()))
    assert farm.processes() == []

    noisy = (farm.out / tasks["noisy"]["log"]).read_bytes()
    assert len(noisy) < 1_100_000
    assert all(part in noisy for part in (b"first\n", b"left out", b"\nlast\n"))
    assert "oops" in farm("logs", tasks["wrong"]["id"], expect=0).stdout
    assert farm("logs", expect=0).stdout.count("== ") == 4
    assert json.loads((farm.out / "report.json").read_text()) == ran.json
    assert farm.build("ops", *ARCH, "--only", "wrong,good", expect=1).ran() == [("wrong", "dav-2201")]

    replayed = farm("replay", tasks["wrong"]["id"], "--dir", "desk", expect=1)
    assert "oops" in replayed.stdout
    assert sorted(path.name for path in (farm.cwd / "desk/in").rglob("*") if path.is_file()) == [
        *("common.h", "pybind11_wrong.asc", "wrong.asc", "wrong.h")
    ]
    write(farm.cwd / "desk/in/set/csrc/wrong.asc", "int mended;\n")
    assert subprocess.run([farm.cwd / "desk/command.sh"], check=False).returncode == 0
    passed = farm("replay", tasks["good"]["id"], "--json", expect=0).json
    assert passed["same_outputs"] is True
    # The output took its folders with it, and a compiler does not make them again.
    folder = farm.cwd / passed["folder"]
    [output] = (path.relative_to(folder / "out") for path in (folder / "out").rglob("*") if path.is_file())
    assert (folder / "in" / output).parent.is_dir()
    assert subprocess.run([passed["script"]], check=False).returncode == 0
    assert (folder / "in" / output).is_file()


def test_a_failed_build_leaves_no_earlier_wheel_of_its_set_but_keeps_the_others(farm):
    tree = broken(farm)
    adapted_set(farm.cwd / "other")
    [wheel] = farm.build("ops", *ARCH).wheels()
    provenance = json.loads((farm.out / wheel.replace(".whl", ".provenance.json")).read_text())
    [compiled] = [task for task in provenance["tasks"] if task["stage"] == "compile"]
    assert compiled["command"][0] == "bisheng"
    assert "set/csrc/good.asc" in compiled["inputs"]
    assert compiled["worker"]
    assert "stand-in" in provenance["platform"]["bisheng"]

    [others] = farm.build("other", *ARCH).wheels()
    append(tree / "csrc/good.asc", "// STANDIN_FAIL\n")
    farm.build("ops", *ARCH, expect=1)
    assert not (farm.out / wheel).exists()
    assert (farm.out / others).exists()


def test_an_invalid_set_gives_all_its_faults_and_stops_no_other(farm):
    farm.standin("bisheng")
    adapted_set(farm.cwd / "all/fine")
    tree = adapted_set(farm.cwd / "all/nested/bad")
    (tree / "setup.py").unlink()
    (tree / "csrc/pybind11_mul.asc").unlink()
    manifest = tree.with_suffix(".json")
    write(manifest, manifest.read_text().replace("aclgraph-canonical", "old").replace("pybind_module", "other"))
    alone = farm("build", "all/nested/bad", expect=2).stderr
    for fault in ("incomplete: setup.py, csrc/pybind11_mul.asc", "rerun codegen", "missing pybind_module", "--arch"):
        assert fault in alone

    write(
        farm.cwd / "batch.toml", 'arches = "dav-2201"\n[[set]]\npath = "all"\n[[verify]]\nname = "v"\nneeds = "bad"\n'
    )
    ran = farm.build("batch.toml", expect=1)
    assert [path.split("/")[1] for path in ran.wheels()] == ["fine"]
    assert [task["status"] for task in ran.tasks() if task["set"] != "fine"] == ["failed", "skipped"]


def test_fail_fast_cancels_the_rest(farm):
    broken(farm, wrong="FAIL", stuck="HANG")
    ran = farm.build("ops", *ARCH, "--fail-fast", "--slots", 3, expect=1)
    assert (ran.json["status"], statuses(ran)["compile", "stuck"]) == ("failed", "cancelled")
    assert not any(map(is_alive, farm.tool_pids()))


def test_ctrl_c_cancels_a_local_build_and_retry_takes_it_up(farm):
    broken(farm)
    hold = write(farm.bin / "hold", "")
    build = farm.start("build", "ops", *ARCH, "--json")
    until(farm.tool_pids)
    build.send_signal(signal.SIGINT)
    cancelled = farm.finish(build, 1)
    assert cancelled.json["status"] == "cancelled"
    assert farm.processes() == []

    hold.unlink()
    retried = farm("retry", cancelled.json["batch"], "--json", expect=0)
    assert retried.json["batch"] == cancelled.json["batch"]
    assert retried.wheels()


def test_a_killed_local_build_leaves_no_process_and_can_be_resumed(farm):
    broken(farm)
    farm.env["FARM_LEASE_SECONDS"] = "1"
    hold = write(farm.bin / "hold", "")
    build = farm.start("build", "ops", *ARCH)
    until(farm.tool_pids)
    build.kill()
    until(lambda: not farm.processes(), what="every process to end")
    hold.unlink()
    [batch] = farm("status", "--json").json["batches"]
    assert farm("wait", batch["batch"], "--json", expect=0).wheels()


def test_a_missing_compiler_is_named_and_retry_finds_the_new_platform(farm):
    adapted_set(farm.cwd / "ops")
    ran = farm.build("ops", *ARCH, expect=1)
    assert "none has bisheng on PATH" in ran.stderr
    write(farm.bin / "bisheng", '#!/bin/sh\necho "error: bad install"; exit 1\n').chmod(0o755)
    assert "bad install" in farm("retry", ran.json["batch"], expect=1).stdout
    farm.standin("bisheng")
    assert farm("retry", ran.json["batch"], "--json", expect=0).wheels()


def test_on_a_fleet_ctrl_c_detaches_and_cancel_kills_the_tool(fleet, farm):
    broken(farm, stuck="HANG")
    fleet.worker()
    build = farm.start("build", "ops", *ARCH)
    until(lambda: len(farm.tool_pids()) == 3)
    build.send_signal(signal.SIGINT)
    [batch] = fleet.ledger.batches()
    assert f"farm wait {batch.id}" in farm.finish(build, 1).stderr
    follow = farm.start("logs", batch.id, "stuck", "--follow")
    assert "hanging\n" in iter(follow.stdout.readline, "")
    assert all(map(is_alive, farm.tool_pids()))

    farm("cancel", batch.id, expect=0)
    until(lambda: not any(map(is_alive, farm.tool_pids())))
    farm.finish(follow, 0)
    assert fleet.wait(batch.id, expect=1).json["status"] == "cancelled"


def test_a_terminal_gets_a_live_line(farm):
    farm.standin("bisheng")
    adapted_set(farm.cwd / "ops")
    append(farm.cwd / "ops/operator-sk-adapted/csrc/mul.asc", "// STANDIN_HANG\n")
    ours, theirs = pty.openpty()
    env = farm.env | {"TERM": "xterm", "COLUMNS": "120"}
    argv = [FARM, "build", "ops", *ARCH, "--slots", "2", "--timeout", "60"]
    with subprocess.Popen(argv, cwd=farm.cwd, env=env, stdout=theirs, stderr=theirs) as build:
        os.close(theirs)
        shown = b""
        while not re.search(rb"2/4.* 1 running, 0 cached, about [\d.]+ s left", shown):
            shown += os.read(ours, 4096)
        build.send_signal(signal.SIGINT)
        while b"cancelled in" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert b"[1/" not in shown
