"""The farm's C programs, built for aarch64 and run under QEMU.

QEMU's user mode has no ptrace, so this shows that the tracer builds there and falls back, not that it observes.
"""

import os
import subprocess
import threading

from farm.wrap import shims
from farm.wrap.server import Done, Server
from tasks.core.observing import trace
from tasks.core.observing.channel import Channel, spare_bits
from tasks.core.tree import Tree
from tests.support.file_calls import PROGRAM
from tests.support.machines import aarch64
from tests.support.paths import ROOT
from tests.support.sets import write

PRELOAD = "tasks/core/observing/preload.c"


def build(source, target, *flags):
    machine = aarch64()
    warnings = ["-Wall", "-Wextra", "-Werror", "-Wno-format-truncation", "-Wno-nonnull-compare"]
    subprocess.run([machine.cc, "-std=gnu11", "-O2", *warnings, *flags, ROOT / source, "-o", target], check=True)
    return [*machine.emulator, target]


def test_the_launcher_hands_a_call_over_and_runs_the_real_program_without_an_answer(tmp_path):
    launcher, calls = build("farm/wrap/launcher.c", tmp_path / "ccache"), []
    env = {"PATH": os.environ["PATH"], shims.FOLDER_VARIABLE: str(tmp_path)}

    def compile_(call):
        calls.append((call.args, call.cwd))
        return Done(3, "错误".encode())

    with Server(tmp_path).serving(compile_, threading.Semaphore()):
        ran = subprocess.run([*launcher, "cc", "-c", "算 子.c"], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr, calls) == (3, "错误", [(["-c", "算 子.c"], str(tmp_path))])
    assert subprocess.check_output([*launcher, "echo", "real"], env=env) == b"real\n"


def test_the_tracer_runs_a_command_that_it_cannot_observe_and_does_not_claim_to(tmp_path):
    tracer = build("tasks/core/observing/tracer.c", tmp_path / "tracer")
    channel = Channel(spare_bits(Tree({}), "in"), print)
    argv = [*tracer, tmp_path, str(channel.descriptor), "sh", "-c", "exit 7"]
    assert subprocess.call(argv, pass_fds=[channel.descriptor]) == 7
    assert [event.kind for event in channel.finish()] == [trace.UNSEEN]


def test_the_preloaded_file_functions_answer_as_libcs_do(tmp_path):
    main = write(tmp_path / "main.c", PROGRAM)
    plain, preloaded = build(main, tmp_path / "plain"), build(PRELOAD, tmp_path / "preloaded", main)
    (tmp_path / "link").symlink_to("main.c")
    answers = [
        subprocess.check_output(program, cwd=tmp_path, input=b"link\n.\nabsent\n") for program in (plain, preloaded)
    ]
    assert answers[0] == answers[1]
    assert b"main.c" in answers[0]


def test_the_preloaded_getenv_answers_as_libcs_does(tmp_path):
    main = '#include <stdlib.h>\nint main(void) { return getenv("ABSENT") ? 1 : atoi(getenv("PRESENT")); }\n'
    program = build(PRELOAD, tmp_path / "program", write(tmp_path / "main.c", main))
    assert subprocess.call(program, env={"PATH": os.environ["PATH"], "PRESENTS": "2", "PRESENT": "9"}) == 9
