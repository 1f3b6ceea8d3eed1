"""The socket to the tracer loses no record, however the bytes arrive, and supplies only what is spare."""

import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tasks.core import native
from tasks.core.observing import observer, trace
from tasks.core.observing.channel import Channel
from tasks.core.observing.observer import Observer
from tasks.core.process import run_tool
from tasks.core.tree import Tree
from tasks.errors import Interrupted, ToolTimeout
from tests.support.sets import write

ENV = {"PATH": os.defpath}
NOT_UTF_8 = os.fsdecode(b"caf\xe9")
SPARE = {"数据/头.h": "chinese ", NOT_UTF_8: "latin ", "?r": "asking ", "unused": "unused"}
NO_CHILD = b"1\0"


def write_spare(text, path):
    Path(path).write_text(text)


def watcher_in(root, copy=write_spare):
    (root / "in").mkdir(parents=True)
    return Observer(root, root / "in", Tree(SPARE), copy)


def shell(watcher, script, timeout=60, stop=None):
    with watcher.watching(["sh", "-c", script], ENV) as launch:
        cwd = Path(watcher.inputs)
        return run_tool(launch.argv, cwd=cwd, env=launch.env, timeout=timeout, stop=stop, channel=launch.channel)


def unseen(events):
    return [event.text for event in events if event.kind == trace.UNSEEN]


def test_spare_files_are_supplied_whatever_their_names(tmp_path):
    watcher = watcher_in(tmp_path)
    assert shell(watcher, f"cat 数据/头.h {NOT_UTF_8} '?r'").output == b"chinese latin asking "
    assert sorted(os.listdir(watcher.inputs)) == sorted(["数据", NOT_UTF_8, "?r"])
    assert not unseen(watcher.events)


def test_a_path_that_the_table_wrongly_takes_for_spare_stays_absent(tmp_path, monkeypatch):
    monkeypatch.setattr(observer, "spare_bits", lambda *_, real=observer.spare_bits: b"\xff" * len(real(Tree({}), "")))
    watcher = watcher_in(tmp_path)
    # Beside the inputs are paths that end as a spare one does.
    script = "mkdir own ../ni; ls own ../ni ..; cat gone 数据/gone ../ni/unused ../in2unused; cat '?r'"
    assert shell(watcher, f"exec 2>/dev/null; {script}").output.endswith(b"asking ")
    assert sorted(os.listdir(watcher.inputs)) == sorted(["own", "数据", "?r"])
    assert not os.listdir(tmp_path / "ni") and not os.listdir(tmp_path / "in/数据")
    assert trace.Event(trace.READ, "0", "", "", f"{watcher.inputs}/gone") in watcher.events
    assert not unseen(watcher.events)


def test_records_and_a_request_may_come_a_byte_at_a_time():
    asked = []
    channel = Channel(b"", lambda *request: asked.append(request))
    with socket.socket(fileno=os.dup(channel.descriptor)) as tracer:
        for byte in NO_CHILD + "r\t0\t\t\t/?r\0?d/in/数\0".encode():
            assert not asked
            tracer.send(bytes([byte]))
            assert channel.serve()
        assert (asked, tracer.recv(9)) == ([(trace.LIST, "/in/数")], b".")
        tracer.send(b"E\t0\t\t\t\0")
    assert channel.finish() == [trace.Event(trace.READ, "0", "", "", "/?r")]


@pytest.mark.parametrize("sent", [b"", NO_CHILD, NO_CHILD + b"r\t0\t\t\t/whole\0r\t0", NO_CHILD + b"?r/in/asked\0"])
def test_a_tracer_may_die_at_any_point(sent):
    channel = Channel(b"", lambda *_: None)
    os.write(channel.descriptor, sent)
    assert unseen(channel.finish()) == ["could not be watched to its end"]


@pytest.mark.parametrize("error", [ToolTimeout, Interrupted])
def test_a_tool_may_be_ended_while_it_waits_for_a_spare_file(tmp_path, error):
    stop = threading.Event()
    watcher = watcher_in(tmp_path, lambda *_: stop.set() if error is Interrupted else time.sleep(0.3))
    with pytest.raises(error):
        shell(watcher, "cat unused; sleep 300", 60 if error is Interrupted else 0.2, stop)
    assert unseen(watcher.events)


def test_a_slow_reader_loses_no_record_of_a_process_that_outlives_the_command(tmp_path):
    """The tracer's alarm for such a process rings while the tracer waits for room in the socket."""
    count, watcher = 400, watcher_in(tmp_path)
    program = f"""
import os
command_alive, held = os.pipe()
if not os.fork():
    os.close(held)
    os.read(command_alive, 1)
    for number in range({count}):
        os.access(f"/absent/{{number:02000}}", os.F_OK)
os._exit(0)
"""
    with watcher.watching([sys.executable, "-I", "-S", "-c", program], ENV) as launch:
        subprocess.run(launch.argv, env=launch.env, pass_fds=[launch.channel.descriptor], check=True)
        time.sleep(0.4)
    seen = [event.text for event in watcher.events if event.text.startswith("/absent/")]
    assert seen == [f"/absent/{number:02000}" for number in range(len(seen))]
    assert len(seen) == count or unseen(watcher.events) == ["leaves a process running"]


def test_a_host_without_a_static_libc_observes_all_the_same(tmp_path, monkeypatch):
    refusal = f'case " $* " in *" -static "*) echo >{tmp_path}/refused; echo "ld: cannot find -lc"; exit 1; esac'
    compiler = write(tmp_path / "cc", f'#!/bin/sh\n{refusal}\nexec {shutil.which("cc")} "$@"\n')
    compiler.chmod(0o755)
    (cache := tmp_path / "cache").mkdir()
    monkeypatch.setattr(native, "_COMPILERS", (str(compiler),))
    monkeypatch.setattr(native, "cache_folder", lambda: cache)
    programs = observer._programs.__wrapped__()
    monkeypatch.setattr(observer, "_programs", lambda: programs)
    assert (tmp_path / "refused").exists()
    assert sorted(map(str, cache.iterdir())) == sorted(programs)
    watcher = watcher_in(tmp_path / "task")
    assert shell(watcher, "cat '?r'").output == b"asking "
    assert not unseen(watcher.events)
