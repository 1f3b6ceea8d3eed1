"""The preloaded library spares most stops in the tracer, and changes neither a call's answer nor the trace."""

import os
import random
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from tasks.core.observing import trace
from tasks.core.observing.observer import Observer
from tasks.core.tree import Tree
from tests.support.file_calls import PROGRAM
from tests.support.sets import write

SPARE = {"spare/deep/file": "spare text", "file2": "more"}


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calls")
    subprocess.run(["cc", "-o", "calls", write(folder / "calls.c", PROGRAM)], cwd=folder, check=True)
    return str(folder / "calls")


def observe(root, argv, given="", *, preload=True):
    """Run a command in a new workspace. Returns its output, its events and how often it waited."""
    shutil.rmtree(root, ignore_errors=True)
    write(root / "in/folder/file", "text")
    for name, target in {"link": "folder", "away": root.parent / "far", "loose": "file2"}.items():
        (root / "in" / name).symlink_to(target)
    observer = Observer(root, root / "in", Tree(SPARE), lambda text, path: Path(path).write_text(text))
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw
    with observer.watching(argv, {"PATH": os.environ["PATH"]}) as launch:
        env = launch.env if preload else {**launch.env, "LD_PRELOAD": ""}
        with tempfile.TemporaryFile("w+") as stdin, tempfile.TemporaryFile("w+") as stdout:
            print(given, end="", file=stdin, flush=True)
            stdin.seek(0)
            streams = {"stdin": stdin, "stdout": stdout, "pass_fds": [launch.channel.descriptor]}
            with subprocess.Popen(launch.argv, env=env, cwd=root / "in", **streams) as process:
                launch.channel.started()
                while launch.channel.serve():
                    pass
            assert process.returncode == 0
            stdout.seek(0)
            output = stdout.read()
    return output, observer.events, resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw - before


def test_the_trace_and_the_answers_are_those_of_the_tracer_alone(calls, tmp_path):
    root, chance = tmp_path / "task", random.Random(1)
    for name in ("file", *(f"{number:0200}" for number in range(200))):  # More than one call can list.
        write(tmp_path / "far/folder" / name, "far away")
    for name, target in {"link": "folder/file", "loose": "loose", "deep": "../far/folder/", "away": "/"}.items():
        (tmp_path / "far" / name).symlink_to(target)
    starts = ["", "", "", f"{root}/in/", f"{root}/", f"{tmp_path}/far/", "/proc/self/cwd/", "./" * 300]
    parts = ["folder", "file", "file2", "link", "away", "loose", "spare", "deep", "spare/deep", "数 据", ".", "..", ""]
    paths = [chance.choice(starts) + "/".join(chance.choices(parts, k=chance.randint(1, 3))) for _ in range(600)]
    # What lies above this test's folder changes as other tests run.
    paths = [path for path in paths if not path.startswith(("/.", "//")) and "../.." not in path and path != "/"]

    def run(preload):
        output, events, _ = observe(root, [calls], "\n".join(paths), preload=preload)
        # In realpath, each libc has its own way to check that a path is a folder. So only such looks may differ.
        near = [event for event in events if event.text.startswith(str(tmp_path)) and not event.text.endswith("/")]
        # Of a file's signature, only the size is the same in both runs.
        return output, [
            (one.kind, one.program, re.sub(r"\d+:(\d+):.*", r"\1", one.signature), one.text) for one in near
        ]

    output, events = run(True)
    plain_output, plain_events = run(False)
    assert output.splitlines() == plain_output.splitlines()
    assert not Counter(plain_events) - Counter(events)
    assert {kind for kind, *_ in Counter(events) - Counter(plain_events)} <= {trace.LOOK, trace.LINK}
    assert (trace.READ, "calls", "10", f"{root}/in/spare/deep/file") in events


@pytest.mark.parametrize("seed", range(3))
def test_writes_keep_their_order_and_their_author(calls, tmp_path, seed):
    root, chance = tmp_path / "task", random.Random(seed)
    parts = ["folder", "file", "file2", "link", "loose", "spare", "spare/deep", "new", "数 据", "."]
    paths = [
        chance.choice(["", f"{root}/in/"]) + "/".join(chance.choices(parts, k=chance.randint(1, 2))) for _ in range(200)
    ]

    def run(preload):
        output, events, _ = observe(root, [calls, "change"], "\n".join(paths), preload=preload)
        ordered = [(one.kind, one.program, bool(one.signature), one.text) for one in events if one.program]
        return output.splitlines(), ordered

    output, ordered = run(True)
    assert (output, ordered) == run(False)
    assert {(kind, "calls") for kind in (trace.READ, trace.REPLACE, trace.MODIFY)} == {one[:2] for one in ordered}


def test_reads_need_no_stop_and_none_is_lost_when_threads_fill_the_notebook(tmp_path):
    script = f"""
import os, threading
def look(name):
    for number in range(1000): os.path.exists(f"{tmp_path}/{{name}}{{number}}")
for name in "abc": threading.Thread(target=look, args=name).start()
"""
    _, events, _ = observe(tmp_path / "task", [sys.executable, "-S", "-c", script])
    assert {f"{tmp_path}/{name}{number}" for name in "abc" for number in range(1000)} <= {one.text for one in events}
    alone = script.replace('for name in "abc"', 'look("a")  #')
    waits = [observe(tmp_path / "task", [sys.executable, "-S", "-c", alone], preload=on)[2] for on in (True, False)]
    assert waits[0] < waits[1] / 3


def test_a_look_and_a_write_keep_their_order(tmp_path):
    made = tmp_path / "made"
    _, events, _ = observe(tmp_path / "task", ["sh", "-c", f"test -e {made}; : >{made}; test -e {made}"])
    assert [(one.kind, bool(one.signature)) for one in events if one.text == str(made)] == [
        (trace.LOOK, False),
        (trace.REPLACE, False),
        (trace.LOOK, True),
    ]


def test_a_library_that_the_build_preloads_after_ours_gets_its_calls(calls, tmp_path):
    source = write(tmp_path / "own.c", "int access(const char *path, int mode) { return 42; }")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", tmp_path / "own.so", source], check=True)
    command = f'LD_PRELOAD="$LD_PRELOAD:{tmp_path}/own.so" {calls}'
    output, events, _ = observe(tmp_path / "task", ["sh", "-c", command], str(source))
    assert " 42/0 " in output
    assert {trace.LOOK, trace.READ} <= {event.kind for event in events if event.text == str(source)}
