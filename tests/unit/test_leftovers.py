"""What tools leave behind, what other users find in a store, and errors that speak of a full disk."""

import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from types import SimpleNamespace

import pytest

from farm.store.folder import FolderStore
from farm.worker.scratch import remove_abandoned, task_folder
from tasks.core import disk
from tasks.core.workspace import Workspace
from tests.support.farm import is_alive, until

DAEMON = "(env -i setsid sh -c 'echo $$ >{0}.new; mv {0}.new {0}; cd /; exec sleep 300' </dev/null >/dev/null 2>&1 &)"
STARTED = "; until [ -e {0} ]; do sleep 0.01; done"
STALL_AFTER_START = """
import subprocess, time
class Stalling(subprocess.Popen):
    def __init__(self, argv, **options):
        super().__init__(argv, **options)
        if argv[0] == "sh":
            time.sleep(300)
subprocess.Popen = Stalling
"""
GROUP = 61000


def workspace(folder):
    return Workspace(folder, SimpleNamespace(env={"PATH": os.defpath}))


def as_user(uid, umask, action):
    """Root may do anything, so it could not tell whether permissions are right."""
    if (child := os.fork()) == 0:
        try:
            os.setgroups([GROUP])
            os.setgid(uid)
            os.setuid(uid)
            os.umask(umask)
            action()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


@pytest.fixture
def shared():
    if os.geteuid():
        pytest.skip("acting as two users needs root")
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 0, GROUP)
        os.chmod(folder, 0o770)
        yield Path(folder)


def test_a_daemon_ends_with_its_tool_and_no_other_process_does(tmp_path):
    pid = tmp_path / "pid"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        assert workspace(tmp_path).run(["sh", "-c", (DAEMON + STARTED).format(pid)]).status == 0
        until(lambda: not is_alive(int(pid.read_text())))
        assert bystander.poll() is None


@pytest.mark.parametrize("stall", ["", STALL_AFTER_START], ids=["while it watches", "as the tool starts"])
def test_a_daemon_ends_when_its_worker_is_killed(tmp_path, stall):
    script = (DAEMON + STARTED).format(pid := tmp_path / "pid") + "; sleep 300"
    program = f"""
import os, pathlib, types
from tasks.core.workspace import Workspace
{stall}
toolchain = types.SimpleNamespace(env=dict(PATH=os.defpath))
Workspace(pathlib.Path({str(tmp_path)!r}), toolchain).run(["sh", "-c", {script!r}])
"""
    with subprocess.Popen([sys.executable, "-c", program]) as worker:
        until(pid.exists)
        worker.kill()
    until(lambda: not is_alive(int(pid.read_text())))


def test_only_the_folders_of_killed_tasks_are_swept(tmp_path):
    (tmp_path / "killed" / "in").mkdir(parents=True)
    with task_folder(tmp_path / "running"):
        remove_abandoned(tmp_path)
        assert os.listdir(tmp_path) == ["running"]
    assert not os.listdir(tmp_path)


def test_read_only_folders_are_removed_and_links_are_not_followed(shared):
    def make_and_remove():
        (shared / "kept").mkdir(0o500)
        with task_folder(shared / "task"):
            (shared / "task/a/b").mkdir(parents=True)
            (shared / "task/a/b/link").symlink_to(shared / "kept")
            for folder, mode in (("task/a/b", 0o555), ("task/a", 0), ("task", 0o500)):
                (shared / folder).chmod(mode)

    as_user(61001, 0o022, make_and_remove)
    assert os.listdir(shared) == ["kept"] and (shared / "kept").stat().st_mode & 0o777 == 0o500


@pytest.mark.parametrize(("mode", "umask"), [(0o770, 0o077), (0o2775, 0o022), (0o1777, 0o077)])
def test_two_users_share_a_store(shared, mode, umask):
    shared.chmod(mode)
    theirs, ours = ([b"%s %d" % (name, number) for number in range(60)] for name in (b"first", b"second"))

    def first():
        store = FolderStore(shared)
        store.write_marker(b"marker")
        list(map(store.put_bytes, theirs))

    def second():
        store = FolderStore(shared)
        assert store.read_marker() == b"marker"
        assert sorted(store.read(blob.digest) for blob in store.blobs()) == sorted(theirs)
        digests = [store.put_bytes(data) for data in theirs + ours]
        assert not store.lacking(digests)
        store.delete(digests)
        assert not list(store.blobs())

    as_user(61001, umask, first)
    as_user(61002, umask, second)


@pytest.mark.parametrize(
    ("output", "when_low", "when_roomy"),
    [
        ("k.c:5:1: fatal error: error writing to /t/cc.s: No space left on device", True, False),
        ("ld: final link failed: No space left on device", True, False),
        ("k.s: Fatal error: can't write 4 bytes to section .text of k.o: 'No space left on device'", True, False),
        ("OSError: [Errno 28] No space left on device: 'k.so'", True, False),
        ("cp: error writing 'k.so': Disk quota exceeded", True, True),
        ("k.c:3:5: error: 'put' was not declared\n 3 | put(\"x: No space left on device\");", False, False),
        ("k.c:1:1: error: static assertion failed: Disk quota exceeded", False, False),
        ('    assert message == "No space left on device"', False, False),
    ],
)
def test_words_about_a_full_disk_need_evidence(output, when_low, when_roomy, tmp_path, monkeypatch):
    for free, expected in ((0, True), (2**20, when_low), (2**40, when_roomy)):
        monkeypatch.setattr(disk, "free_bytes", lambda _, free=free: free)
        assert disk.ran_out_of_room(output.encode(), tmp_path) is expected
