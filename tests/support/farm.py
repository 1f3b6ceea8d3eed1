"""Drives the real `farm` command, and real Redis servers and workers, as a user would."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import redis

from farm.ledger import Ledger
from farm.local.server import find_server
from tests.support.paths import STANDINS

FARM = str(Path(sys.executable).with_name("farm"))
OWNER = "FARM_TEST_OWNER"


def until(condition, seconds=60, what=None):
    """The condition's first true value. The limit is a guard against hanging, not a target."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what or condition}"
        time.sleep(0.05)
    return value


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def family(pid):
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def send(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@dataclass
class Ran:
    returncode: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def text(self):
        return self.stdout + self.stderr

    def tasks(self, stage=None):
        return [task for task in self.json["tasks"] if stage in (None, task["stage"])]

    def ran(self, stage="compile"):
        """The (entry, arch) of each task of a stage that was not a hit."""
        return sorted((task["entry"], task["arch"]) for task in self.tasks(stage) if not task["cache_hit"])

    def wheels(self):
        return {item["path"]: item["sha256"] for item in self.json["artifacts"] if item["path"].endswith(".whl")}


class FarmCommand:
    """`farm(...)` runs it in `cwd` with a FARM_HOME of its own. `bin` is first on its PATH."""

    def __init__(self, folder):
        self.cwd = Path(folder)
        self.home, self.bin, self.out = self.cwd / "home", self.cwd / "bin", self.cwd / "farm-out"
        self.bin.mkdir(exist_ok=True)
        self.python = sys.executable
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("FARM_", "SK_", "AWS_"))}
        self.env |= {"FARM_HOME": str(self.home), "PATH": f"{self.bin}:{os.environ['PATH']}", OWNER: str(self.cwd)}
        self.env |= {"FARM_DEVICE_LOCKS": str(self.cwd / "device-locks")}
        self._started = []

    def __call__(self, *args, env=None, expect=None, cwd=None):
        return self.finish(self.start(*args, env=env, cwd=cwd), expect)

    def build(self, *args, expect=0, **options):
        return self("build", *args, "--json", expect=expect, **options)

    def start(self, *args, env=None, cwd=None, output=subprocess.PIPE):
        process = subprocess.Popen(
            [FARM, *map(str, args)],
            cwd=cwd or self.cwd,
            env=self.env | {name: str(value) for name, value in (env or {}).items()},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            text=True,
        )
        self._started.append(process)
        return process

    def finish(self, process, expect=None):
        stdout, stderr = process.communicate(timeout=600)
        ran = Ran(process.returncode, stdout, stderr)
        assert "Traceback (most recent call last)" not in stderr, stderr
        assert expect is None or ran.returncode == expect, stderr + stdout[-3000:]
        return ran

    def standin(self, name, folder=None):
        """Puts a stand-in on PATH, and gives its folder, where its settings go."""
        folder = folder or self.bin
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(STANDINS / name, folder)
        return folder

    def compiles(self):
        """The arguments of each call of the stand-in bisheng so far."""
        calls = self.bin / "calls"
        return calls.read_text().splitlines() if calls.exists() else []

    def tool_pids(self):
        pids = self.bin / "pids"
        return [int(pid) for pid in pids.read_text().split()] if pids.exists() else []

    def processes(self, where=lambda _: True):
        """Everything still alive that this command started, found by its folder or its environment.

        Ask about a process in `where`, since it may have ended by the time that this returns.
        """
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                mine = process.environ().get(OWNER) == str(self.cwd) or process.cwd().startswith(f"{self.home}")
                if mine and process.pid != os.getpid() and is_alive(process.pid) and where(process):
                    found.append(process)
        return found

    def close(self):
        for process in self._started:
            process.kill()
        with contextlib.suppress(AssertionError):
            until(lambda: not self.processes(), 3)
        send(self.processes(), signal.SIGKILL)
        for process in self._started:
            process.communicate()


class RedisServer:
    def __init__(self, folder, *options, password=None):
        self.folder, self.port, self.options = Path(folder), free_port(), options
        self.folder.mkdir(parents=True, exist_ok=True)
        self.password = password
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        argv = [find_server(), "--port", str(self.port), "--bind", "127.0.0.1", "--appendonly", "yes", "--save", ""]
        argv += ["--requirepass", self.password] if self.password else []
        self.process = subprocess.Popen([*argv, *self.options], cwd=self.folder, stdout=subprocess.DEVNULL)
        self.client = redis.Redis.from_url(self.url, decode_responses=True, protocol=2)

        def answers():
            with contextlib.suppress(redis.RedisError):
                return self.client.ping()

        until(answers, what="Redis to start")

    def kill(self):
        self.client.close()
        self.process.kill()
        self.process.wait()


class Fleet:
    """Makes a FarmCommand use a Redis of its own, and starts workers on it, each with a separate home."""

    def __init__(self, farm, *redis_options, password=None, lease=2):
        self.farm = farm
        self.redis = RedisServer(farm.cwd / "redis", *redis_options, password=password)
        self.store = farm.cwd / "store"
        farm.env |= {"FARM_BROKER": self.redis.url, "FARM_STORE": self.store.as_uri(), "FARM_LEASE_SECONDS": str(lease)}
        self.ledger = Ledger(self.redis.url)
        self._count = 0

    def worker(self, *args, slots=2, env=None, wait=True):
        self._count += 1
        name = f"w{self._count}"
        log = self.farm.cwd / f"{name}.log"
        env = {"FARM_HOME": f"{self.farm.home}-{name}", **(env or {})}
        with log.open("w") as output:
            process = self.farm.start("worker", "--name", name, "--slots", slots, *args, env=env, output=output)
        process.name, process.log = name, log
        if wait:
            self.await_worker(process)
        return process

    def await_worker(self, process):
        def joined():
            assert process.poll() is None, process.log.read_text()
            return any(worker.id == process.name for worker in self.ledger.fleet.workers())

        until(joined, what="the worker to join")

    def submit(self, *args, **options):
        return self.farm.build(*args, "--detach", **options).json["batch"]

    def wait(self, batch, *args, expect=0):
        return self.farm("wait", batch, "--json", *args, expect=expect)

    def close(self):
        self.farm.close()
        self.ledger.redis.close()
        self.redis.kill()
