"""A store that hangs or trickles fails soon, and one that is only slow does not."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from farm.store import MARKER, deadline
from farm.store.blob_cache import BlobCache
from farm.store.folder import FolderStore
from farm.store.s3 import S3Store
from farm.worker import lease, step
from tasks.core.files import CHUNK, hash_bytes
from tasks.core.log import CappedLog
from tasks.core.process import run_tool
from tasks.errors import Interrupted, Unreachable

SHORT, LONG = 0.1, 60
DATA = bytes(16 * deadline.PIECE)
DIGEST = hash_bytes(DATA)


@pytest.fixture
def hung(tmp_path):
    """A store whose one blob, and whose marker, are pipes that no one writes to."""
    store = FolderStore(tmp_path / "store")
    store.write_marker(b"{}")
    pipes = [store.path(store.put_bytes(DATA)), store.root / MARKER]
    for pipe in pipes:
        os.unlink(pipe)
        os.mkfifo(pipe)
    store.timeout = SHORT
    yield store
    for pipe in pipes:
        with contextlib.suppress(OSError):
            os.close(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """A store whose server gives no answer to anything but a download, which it sends as `pace` says."""
    pace, over = SimpleNamespace(size=1, pause=0.01), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with contextlib.suppress(OSError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % len(DATA))
                for start in range(0, len(DATA), pace.size):
                    self.wfile.write(DATA[start : start + pace.size])
                    if over.wait(pace.pause):
                        break

        def do_HEAD(self):
            over.wait()

        do_PUT = do_DELETE = do_HEAD

    for name, value in {"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret", "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"s3://farm?endpoint=http://127.0.0.1:{server.server_port}"
        store = S3Store(url, BlobCache(tmp_path / "cache", 2**30), SHORT)
        assert store._client  # Loading boto3's models is not what is timed here.
        store.pace = pace
        yield store
        over.set()
        server.shutdown()


def test_a_hung_folder_is_unreachable(hung, tmp_path):
    for use in (
        hung.read_marker,
        lambda: hung.read(DIGEST),
        lambda: hung.lacking([DIGEST]),
        lambda: hung.put_bytes(DATA),
        lambda: hung.copy_to(DIGEST, tmp_path / "copy"),
    ):
        with pytest.raises(Unreachable, match=r"hangs.*FARM_STORE_TIMEOUT"):
            use()
    assert not (tmp_path / "copy").exists()
    hung.timeout = LONG
    assert hung.read(hung.put_bytes(b"another blob")) == b"another blob"


def test_a_bucket_that_hangs_or_trickles_is_unreachable(s3):
    for use in (
        lambda: s3.read(DIGEST),
        lambda: list(s3.blobs()),
        lambda: s3.put_bytes(b"small"),
        lambda: s3.lacking([DIGEST, hash_bytes(b"")]),
        lambda: s3.delete([DIGEST]),
    ):
        with pytest.raises(Unreachable, match="hangs"):
            use()


def test_a_download_that_keeps_moving_outlasts_the_timeout(s3):
    s3.timeout, s3.pace.size, s3.pace.pause = 1, deadline.PIECE, 0.1
    assert s3.read(DIGEST) == DATA


def test_a_process_exits_while_its_requests_hang(s3, tmp_path):
    program = f"""
from farm.settings import Settings
from farm.store.urls import open_store
open_store({s3.url!r}, Settings.load(home={str(tmp_path)!r})).lacking(["a" * 64, "b" * 64])"""
    env = os.environ | {"FARM_STORE_TIMEOUT": "0.7"}
    ended = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True, timeout=25)
    assert "hangs" in ended.stderr


def test_a_stopped_task_leaves_a_hung_read(hung):
    hung.timeout, stop = LONG, threading.Event()
    stop.set()
    with deadline.stopped_by(stop):
        hung.put_bytes(b"its log is still stored")
        with pytest.raises(Interrupted):
            hung.read(DIGEST)


def test_a_lease_is_renewed_for_a_tool_but_not_for_a_hang(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "_UNWIND_SECONDS", 0.05)
    given_back, freed = [], threading.Event()
    ledger = SimpleNamespace(renew=lambda *_: True)
    with lease.holding(ledger, None, 0.1, CappedLog(), None, lease.Watchdog(0.8, given_back.append, freed.set)) as lost:
        run_tool(["/bin/sleep", "1.1"], cwd=tmp_path, env={}, timeout=LONG, stop=lost)
        assert not given_back
        hung_at = time.monotonic()
        assert freed.wait(LONG) and lost.is_set()
    assert "outside any tool" in str(given_back[0]) and time.monotonic() - hung_at > 0.5


def test_each_piece_of_an_output_that_is_hashed_puts_the_deadline_off(tmp_path, monkeypatch):
    (outputs := tmp_path / "out").mkdir()
    (tmp_path / "input").write_bytes(data := bytes(3 * CHUNK))
    os.link(tmp_path / "input", outputs / "linked")
    store, answers = FolderStore(tmp_path / "store"), []
    store.write_marker(b"{}")
    monkeypatch.setattr(step, "answered", lambda: answers.append(None))
    assert step.store_outputs(outputs, store) == {"linked": hash_bytes(data)}
    assert len(answers) == 3
