"""What cannot be observed is not cached, and the host, the clock and other caches are accounted for."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tasks.core import conditions
from tasks.core.native import built
from tasks.core.observing import observer, trace
from tasks.core.process import run_tool
from tasks.core.tree import Tree
from tasks.cxx.command import Command
from tasks.plan import Step
from tasks.stages.command import CommandSpec
from tests.support.desk import Desk
from tests.support.farm import is_alive, until
from tests.support.sets import write


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    return Desk(tmp_path_factory.mktemp("limits"))


def run(desk, tool, *args, files=None, env=None):
    spec = CommandSpec(command=Command(tool=tool, args=args, env=env or {}), outputs=("out",))
    inputs = {name: desk.add(text.encode()) for name, text in (files or {}).items()}
    ran = desk.run([Step(name="s", stage="command", spec=spec.model_dump(), inputs=inputs)])["s"]
    assert ran.status == "passed", ran.log
    return ran


def shell(desk, text):
    return run(desk, "sh", "-c", f"{text}; echo done >out")


def test_the_network_a_device_and_a_daemon_are_named(desk, tmp_path):
    connect = sys.executable + " -c 'import socket; socket.socket(socket.{}).connect({})'"
    with socket.create_server(("127.0.0.1", 0)) as server:
        ran = shell(desk, connect.format("AF_INET", f'("127.0.0.1", {server.getsockname()[1]})'))
    assert (ran.workspace.cacheable, ran.workspace.notes) == (False, ["not cached: it uses the network"])

    ran = shell(desk, f"mkfifo {tmp_path}/own; rm {tmp_path}/own; cat /dev/null; head -c1 /dev/urandom")
    assert ran.workspace.cacheable
    os.mkfifo(tmp_path / "device")
    assert shell(desk, f": <>{tmp_path}/device").workspace.notes == [f"not cached: it opens {tmp_path}/device"]

    ran = shell(desk, f"setsid sleep 600 >/dev/null 2>&1 & echo $! >{tmp_path}/pid")
    assert ran.workspace.notes == ["not cached: it leaves a process running"]
    until(lambda: not is_alive(int((tmp_path / "pid").read_text())))


def test_a_file_that_changes_under_the_task_is_not_cached_but_a_log_is_no_condition(desk, tmp_path):
    counter = write(tmp_path / "counter", "1")
    ran = shell(desk, f"n=$(cat {counter}); echo 2$n >{counter}")
    assert ran.workspace.notes == [f"not cached: {counter} changed while the task ran"]
    ran = shell(desk, f"echo called >>{counter}")
    write(counter, "other")
    assert ran.workspace.cacheable
    assert desk.holds(ran)


@pytest.mark.parametrize(
    ("code", "env", "note"),
    [
        ("char *d = __DATE__;", {}, "not cached: k.c uses __DATE__; set SOURCE_DATE_EPOCH to pin it"),
        ("char *d = __DATE__;", {"SOURCE_DATE_EPOCH": "86400"}, None),
        ("char *d = __TIMESTAMP__;", {"SOURCE_DATE_EPOCH": "86400"}, "not cached: k.c uses __TIMESTAMP__"),
        ('char *d = "__DATE__"; // not __TIME__', {}, None),
    ],
)
def test_the_clock_is_pinned_or_not_cached(desk, code, env, note):
    ran = run(desk, "cc", "-E", "k.c", "-o", "out", files={"k.c": code}, env=env)
    assert ran.workspace.notes == ([note] if note else [])
    if env and not note:
        assert b'"Jan  2 1970"' in desk.read(ran.outputs["out"])


def test_native_code_depends_on_the_cpu(desk, monkeypatch):
    flag = "-march=native" if desk.toolchain.platform.cpu == "x86_64" else "-mcpu=native"
    plain, native = (
        run(desk, "cc", *flags, "-c", "k.c", "-o", "out", files={"k.c": "int a;"}) for flags in ([], [flag])
    )
    assert desk.holds(native)
    monkeypatch.setattr(conditions, "_cpu", lambda: "another CPU")
    assert (desk.holds(plain), desk.holds(native)) == (True, False)


def test_a_host_that_cannot_observe_builds_and_caches_less(desk, tmp_path, monkeypatch):
    monkeypatch.setattr("farm.worker.step.why_not_possible", lambda: "ptrace is refused")
    write(tmp_path / "ops/k.c", "int a;")
    write(tmp_path / "ops/setup.py", "from setuptools import *\nsetup(name='k', ext_modules=[Extension('k', ['k.c'])])")
    done = desk.run(desk.plan(tmp_path / "ops"))
    assert [(name, ran.status) for name, ran in done.items()] == [(n, "passed") for n in ("bind", "whole", "wheel")]
    assert done["whole"].workspace.notes == [
        "not cached: this worker cannot observe what a build reads: ptrace is refused"
    ]
    assert not done["bind"].workspace.cacheable


def test_observing_is_known_to_work_here_and_not_under_another_tracer(desk):
    assert observer.why_not_possible() is None
    ask = "from tasks.core.observing.observer import *; open('out', 'w').write(str(why_not_possible()))"
    assert b"ptrace or seccomp is refused" in desk.read(run(desk, sys.executable, "-c", ask).outputs["out"])


def test_a_host_that_refuses_process_vm_readv_observes_all_the_same(tmp_path, monkeypatch):
    refusal = "#include <errno.h>\nlong process_vm_readv() { errno = EPERM; return -1; }\n"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", "refuse.so", write(tmp_path / "r.c", refusal)], cwd=tmp_path, check=True
    )
    # Nothing can be preloaded into the usual tracer, which is static.
    programs = built(Path(observer.__file__).with_name("tracer.c")), observer._programs()[1]
    monkeypatch.setattr(observer, "_programs", lambda: programs)
    read = write(tmp_path / "a file with an odd length", "text")
    (task := tmp_path / "task").mkdir()
    watcher = observer.Observer(task, task, Tree({}), None)
    with watcher.watching(["cat", str(read)], os.environ) as launch:
        env = {**launch.env, "LD_PRELOAD": str(tmp_path / "refuse.so")}
        assert run_tool(launch.argv, cwd=task, env=env, timeout=60, channel=launch.channel).status == 0
    assert str(read) in [event.text for event in watcher.events]
    assert trace.UNSEEN not in [event.kind for event in watcher.events]
