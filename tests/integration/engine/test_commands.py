"""The command line's contract, the Python API, and the installed package."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import typer.main

import farm as package
from farm.cli import COMMANDS, create_app
from tests.support.farm import free_port
from tests.support.paths import ROOT
from tests.support.sets import adapted_set, write

ARCH = ("--arch", "dav-2201")


def all_commands(group, path=()):
    for name, command in group.commands.items():
        yield (*path, name), command
        if hasattr(command, "commands"):
            yield from all_commands(command, (*path, name))


def test_every_command_has_help_with_an_example():
    commands = dict(all_commands(typer.main.get_command(create_app())))
    assert {path[0] for path in commands} == {name for names in COMMANDS.values() for name in names}
    for path, command in commands.items():
        assert command.help, path
        assert f"farm {' '.join(path)}" in command.epilog, path


def test_the_shell_completes_commands_and_flags(farm):
    def completions(line):
        words = {"_FARM_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": line.count(" ")}
        return farm(env=words).stdout.split()

    assert sorted(completions("farm w")) == ["wait", "worker", "workers", "wrap"]
    assert sorted(completions("farm build --fail")) == ["--fail-fast", "--fail-flaky"]
    assert completions("farm build --arch dav-2") == ["dav-2201", "dav-2002"]
    assert completions("farm init k") == ["kernels"]


@pytest.mark.parametrize(
    ("args", "env", "status", "message"),
    [
        (["build", "nowhere"], {}, 2, "no such folder"),
        (["build", "bin"], {}, 2, "no operator set here"),
        (["build", "ops"], {}, 2, "none is assumed"),
        (["build", "ops", "--chip", "920"], {}, 2, "unknown chip"),
        (["build", "ops", *ARCH, "--detach"], {}, 2, "needs a broker"),
        (["build", "ops", *ARCH, "--timeout", "0"], {}, 2, "timeout"),
        (["build", "ops", *ARCH, "--out", "ops/operator-sk-adapted.json"], {}, 2, "cannot deliver"),
        (["build", "ops", *ARCH, "--platform", "can=9"], {}, 2, "Did you mean 'cann'"),
        (["build", "ops", *ARCH, "--store", "ftp://x"], {}, 2, "not a store"),
        (["build", "ops", *ARCH], {"FARM_BROKER": "amqp://me:hunter2@x"}, 2, "not a broker"),
        (["build", "ops", *ARCH], {"FARM_BROKER": "redis://:hunter2@127.0.0.1:{port}"}, 3, "does not answer"),
        (["build", "ops", *ARCH], {"FARM_LEASE_SECONDS": "soon"}, 2, "FARM_LEASE_SECONDS"),
        (["build", "ops", "--bogus"], {}, 2, "sage"),
        (["build", "ops/operator-sk-adapted/csrc/add.asc"], {}, 2, "Give its set's folder"),
        (["wait", "b404"], {}, 2, "no batch 'b404'"),
        (["explain", "b404.x"], {}, 2, "no task"),
        (["gc", "--max-age", "7"], {}, 2, "30d"),
    ],
)
def test_bad_usage_has_its_exit_status_and_one_json_document(farm, args, env, status, message):
    adapted_set(farm.cwd / "ops")
    ran = farm(
        *args, "--json", env={name: value.format(port=free_port()) for name, value in env.items()}, expect=status
    )
    assert message in ran.stderr
    assert message in ran.json["error"]
    assert "hunter2" not in ran.text


def test_without_redis_it_says_how_to_get_one(farm):
    if (Path(sys.executable).parent / "redis-server").exists():
        pytest.skip("this virtual environment has a Redis of its own, which the farm always finds")
    adapted_set(farm.cwd / "ops")
    assert "apt-get install redis-server" in farm("build", "ops", *ARCH, env={"PATH": farm.bin}, expect=3).stderr


def test_doctor_and_dry_run_run_no_tool(farm):
    farm.standin("bisheng")
    adapted_set(farm.cwd / "ops")
    doctor = farm("doctor", "--json", expect=0).json
    assert doctor["devices"] == []
    assert {check["name"]: check["status"] for check in doctor["checks"]}["bisheng"] == "ok"
    assert "2 to run, 0 cached" in farm("build", "ops", *ARCH, "--dry-run", expect=0).stdout
    assert (farm.compiles(), farm.out.exists(), farm("status", "--json").json["batches"]) == ([], False, [])

    farm.build("ops", *ARCH, "--build-cache-dir", "kept")
    write(farm.cwd / "ops/operator-sk-adapted/csrc/add.asc", "int edited;\n")
    assert farm.build("ops", *ARCH, "--dry-run", "--build-cache-dir", "kept").ran() == [("add", "dav-2201")]


def test_the_python_api(farm, monkeypatch):
    farm.standin("bisheng")
    adapted_set(farm.cwd / "ops")
    monkeypatch.setenv("PATH", farm.env["PATH"])
    monkeypatch.delenv("FARM_BROKER", raising=False)
    ended = []
    with package.Farm(home=farm.home) as api:
        options = package.BuildOptions(chips=["910b"])
        report = api.build(farm.cwd / "ops", options, farm.out, lambda progress: ended.extend(progress.ended))
        assert (report.status, report.exit_status, len(ended)) == ("passed", 0, 4)
        assert (farm.out / report.artifacts[0].path).suffix == ".whl"
        assert api.status(report.batch).counts == {"passed": 4}
        assert b"$ bisheng" in api.log(report.tasks[2].id)
        assert (api.cancel(report.batch), api.retry(report.batch)) == (0, 0)
        assert api.build([farm.cwd / "ops"], options, farm.out).cache_hits == 4
        with pytest.raises(package.InputError):
            api.status("unknown")
    assert farm.processes() == []


def test_the_built_wheel_runs_outside_the_checkout_beside_a_tasks_py(farm):
    source, env = farm.cwd / "source", farm.cwd / "env"
    for name in ("farm", "tasks"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", env], check=True)
    # The dependencies come from this environment, but not its editable install, which a .pth file makes.
    write(next(env.glob("lib/*/site-packages")) / "dependencies.pth", sysconfig.get_path("purelib"))
    install = [
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--ignore-installed",
        source,
    ]
    subprocess.run([env / "bin/python", *install], check=True, cwd=farm.cwd)

    def data_files(top):
        return {
            path.relative_to(top)
            for name in ("farm", "tasks")
            for path in (top / name).rglob("*.*")
            if path.suffix != ".pyc"
        }

    assert data_files(source) == data_files(next(env.glob("lib/*/site-packages")))
    shutil.rmtree(source)
    farm.standin("bisheng")
    adapted_set(farm.cwd / "ops")
    for name in ("tasks.py", "farm.py", "celery.py"):
        write(farm.cwd / name, "raise SystemExit('the wrong module')\n")
    built = subprocess.run([env / "bin/farm", "build", "ops", *ARCH], cwd=farm.cwd, env=farm.env, check=False)
    assert built.returncode == 0
    assert os.listdir(farm.out / "wheels/ops")


def test_a_plugin_gets_pythons_whole_exit(farm):
    write(farm.cwd / "plugins/diary.py", "file = open('diary.txt', 'w')\nfile.write('never closed')\n")
    farm.standin("bisheng")
    adapted_set(farm.cwd / "ops")
    env = {"FARM_PLUGINS": "diary", "PYTHONPATH": farm.cwd / "plugins"}
    farm("build", "ops", *ARCH, "--dry-run", env=env, expect=0)
    assert (farm.cwd / "diary.txt").read_text() == "never closed"


def test_a_program_that_calls_main_keeps_its_own_exit_status(farm):
    program = "import sys\nfrom farm.cli import main\ntry:\n    main()\nexcept SystemExit:\n    sys.exit(7)\n"
    write(farm.cwd / "caller.py", program)
    ran = subprocess.run([sys.executable, "caller.py", "build", "--help"], cwd=farm.cwd, capture_output=True)
    assert ran.returncode == 7
