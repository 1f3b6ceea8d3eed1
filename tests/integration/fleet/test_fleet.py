"""Several workers on one Redis: routing, waiting, draining, collecting and trust."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from types import SimpleNamespace

import pytest

from farm.settings import Settings
from farm.worker import capacity
from farm.worker.slot import Slot
from farm.worker.supervisor import Supervisor
from farm.worker.toolchains import Toolchains
from tasks.core.disk import remove_tree
from tasks.errors import Unreachable
from tests.support.farm import Fleet, free_port, is_alive, until
from tests.support.sets import adapted_set, append, write

ARCH = ("--arch", "dav-2201")


def cann(farm, version):
    write(farm.cwd / f"cann-{version}/compiler/version.info", f"Version={version}\n")
    return {"ASCEND_HOME_PATH": farm.cwd / f"cann-{version}"}


def waiting(farm, batch):
    return [task["waiting"] for task in farm("status", batch, "--json", expect=0).tasks()]


def test_two_workers_share_a_batch_and_learn_the_store_from_the_broker(fleet, farm):
    hold = write(farm.standin("bisheng") / "hold", "")
    adapted_set(farm.cwd / "ops", ["a", "b", "c"])
    fleet.worker(slots=1)
    del farm.env["FARM_STORE"]
    fleet.worker(slots=1)
    batch = fleet.submit("ops", *ARCH)
    until(lambda: len(farm.tool_pids()) == 2)
    assert [worker["busy"] for worker in farm("workers", "--json").json["workers"]] == [1, 1]
    reasons = " ".join(filter(None, waiting(farm, batch)))
    assert "dependencies" in reasons
    assert "busy" in reasons
    hold.unlink()
    assert {task["worker"] for task in fleet.wait(batch).tasks("compile")} == {"w1", "w2"}
    assert "store mismatch" in farm("worker", "--store", (farm.cwd / "other").as_uri(), expect=2).stderr


def test_a_mixed_fleet_is_never_chosen_from_silently(fleet, farm):
    farm.standin("bisheng")
    adapted_set(farm.cwd / "ops")
    fleet.worker(slots=1, env=cann(farm, "9.0.0"))
    fleet.worker(slots=1, env=cann(farm, "9.1.0"))
    refusal = farm("build", "ops", *ARCH, expect=2).stderr
    assert all(word in refusal for word in ("ambiguous", "cann=9.0.0", "cann=9.1.0", "--matrix"))
    assert {task["worker"] for task in farm.build("ops", *ARCH, "--platform", "cann=9.1").tasks()} == {"w2"}

    matrix = farm.build("ops", *ARCH, "--matrix")
    assert len(matrix.wheels()) == 2
    assert len({(task["set"], task["platform"]) for task in matrix.tasks()}) == 2
    assert len(matrix.ran()) == 2

    nobody = farm.build("ops", *ARCH, "--platform", "cpu=aarch64,cann=9", "--worker-wait", 1, expect=1)
    assert nobody.tasks("bind")[0]["error"] == "no capable worker: none has cpu=aarch64"


def test_a_batch_sent_before_any_worker_waits_and_says_why(fleet, farm):
    adapted_set(farm.cwd / "ops")
    write(farm.cwd / "batch.toml", 'arches = ["dav-2201"]\n[[set]]\npath = "ops"\n')
    batch = fleet.submit("batch.toml")
    assert "farm worker" in waiting(farm, batch)[0]
    fleet.worker(slots=1)
    assert "none has bisheng" in waiting(farm, batch)[0]

    tools = farm.standin("bisheng", farm.cwd / "cann bin")
    write(farm.cwd / "set env.sh", f'export PATH="{tools}:$PATH"\n')
    toolchains = f'[toolchain.cann9]\npython = "{sys.executable}"\nactivate = "set env.sh"\n'
    # Neither a full Redis matters, nor the numbers that a commit had reserved when it was cut off.
    fleet.redis.client.config_set("maxmemory", 1)
    fleet.ledger.redis.script("reserve", batch, 5)
    fleet.worker("--toolchains", write(farm.cwd / "toolchains.toml", toolchains), slots=1)
    assert {task["worker"] for task in fleet.wait(batch).tasks()} == {"w2"}


def test_drain_and_sigterm_let_running_tasks_end_while_there_is_a_broker(fleet, farm):
    hold = write(farm.standin("bisheng") / "hold", "")
    adapted_set(farm.cwd / "ops", ["a", "b", "c"])
    port = free_port()
    workers = [fleet.worker("--health-port", port, slots=1), fleet.worker(slots=1)]

    def probe(path):
        try:
            return (
                urllib.request.build_opener(urllib.request.ProxyHandler({}))
                .open(f"http://127.0.0.1:{port}{path}")
                .status
            )
        except urllib.error.HTTPError as error:
            return error.code

    batch = fleet.submit("ops", *ARCH)
    until(lambda: len(farm.tool_pids()) == 2)
    assert (probe("/healthz"), probe("/readyz")) == (200, 200)
    farm("drain", "w1", expect=0)
    workers[1].send_signal(signal.SIGTERM)
    until(lambda: [worker.state for worker in fleet.ledger.fleet.workers()] == ["draining"] * 2)
    assert (probe("/healthz"), probe("/readyz")) == (200, 503)
    assert [worker.poll() for worker in workers] == [None, None]
    hold.unlink()
    assert [worker.wait(60) for worker in workers] == [0, 0]
    assert (len(farm.compiles()), fleet.ledger.fleet.workers()) == (2, [])
    passed = [task for task in fleet.ledger.tasks(batch) if task.status == "passed" and task.info.stage == "compile"]
    assert [task.state.attempts for task in passed] == [1, 1]

    # A draining worker does not wait for ever for its broker.
    hold.touch()
    worker = fleet.worker()
    until(lambda: len(farm.tool_pids()) == 3)
    fleet.redis.kill()
    worker.terminate()
    assert worker.wait(60) == 0
    assert not any(map(is_alive, farm.tool_pids()))


def test_gc_spares_what_a_running_batch_needs(fleet, farm):
    farm.standin("bisheng")
    tree = adapted_set(farm.cwd / "ops")
    fleet.worker(slots=1)
    old = farm.build("ops", *ARCH)
    assert farm("gc", "--max-age", "1d", "--max-size", "1G", "--json").json["blobs_removed"] == 0

    hold = write(farm.bin / "wait", "")
    append(tree / "csrc/add.asc", "int STANDIN_WAIT;\n")
    batch = fleet.submit("ops", *ARCH)
    until(farm.tool_pids)
    during = farm("gc", "--max-size", "0", "--max-age", "0", "--json", expect=0).json
    assert during["batches_removed"] == 1
    assert during["bytes_kept"] == during["bytes_in_use"] > 0
    hold.unlink()
    assert len(fleet.wait(batch).wheels()) == 1
    assert len(farm.compiles()) == 3
    assert "no batch" in farm("status", old.json["batch"], expect=2).stderr

    assert farm("gc", "--max-size", "0", "--dry-run", "--json").json["bytes_kept"] == 0
    assert any(path.is_file() for path in (fleet.store / "blobs").rglob("*"))
    assert farm("gc", "--max-size", "0", "--json").json["bytes_kept"] == 0
    assert not [path for path in (fleet.store / "blobs").rglob("*") if path.is_file()]
    assert farm.build("ops", *ARCH).json["cache_hits"] == 0


def test_gc_refuses_a_store_that_another_farm_made(fleet, farm):
    farm("doctor", expect=0)
    assert "another farm" in farm("gc", env={"FARM_BROKER": ""}, expect=2).stderr
    fleet.redis.client.flushall()
    farm("gc", expect=2)
    farm("doctor", "--adopt-store", expect=0)
    assert farm("gc", "--json", expect=0).json["blobs_removed"] == 1


def test_a_toolchain_that_breaks_is_withdrawn_until_it_is_mended(fleet, farm):
    script = write(farm.cwd / "activate.sh", "true\n")
    toolchains = f'[toolchain.one]\npython = "{sys.executable}"\nactivate = "activate.sh"\n'
    fleet.worker("--toolchains", write(farm.cwd / "toolchains.toml", toolchains), slots=1)
    for text, offers in (("false\n", 0), ("true\n", 1)):
        write(script, text)
        wanted = [("ready", offers)]
        until(lambda wanted=wanted: [(one.state, len(one.offers)) for one in fleet.ledger.fleet.workers()] == wanted)


def test_another_ledger_format_is_refused(fleet, farm):
    fleet.redis.client.hset("farm:meta", "schema", 99)
    for command in ("worker", "status"):
        assert "incompatible versions" in farm(command, expect=2).stderr


def test_password_and_tls_work_and_reach_no_tool_or_report(farm):
    if not shutil.which("openssl"):
        pytest.skip("making a certificate needs openssl")
    key, certificate, port = farm.cwd / "key.pem", farm.cwd / "cert.pem", free_port()
    request = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=t",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run(["openssl", *request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
    fleet = Fleet(farm, *map(str, tls), password="hunter2")
    try:
        untrusted = f"rediss://:hunter2@127.0.0.1:{port}/0"
        farm.env |= {"FARM_BROKER": f"{untrusted}?ssl_ca_certs={certificate}", "AWS_SECRET_ACCESS_KEY": "hunter2"}
        farm.standin("bisheng")
        adapted_set(farm.cwd / "ops", before_setup="print(os.environ)")
        worker = fleet.worker()
        ran = farm.build("ops", *ARCH)
        logs = farm("logs").stdout
        assert "SK_NPU_ARCHS" in logs
        delivered = b"".join(path.read_bytes() for path in farm.out.rglob("*") if path.is_file()).decode("latin-1")
        refused = [
            farm("status", "--broker", url, expect=3) for url in (untrusted, fleet.redis.url.replace("2@", "2x@"))
        ]
        everything = [ran.text, logs, delivered, worker.log.read_text(), farm("doctor").text]
        assert not any("hunter2" in text for text in (*everything, *(one.text for one in refused)))
    finally:
        fleet.close()


@pytest.mark.parametrize(
    ("membership", "files", "slots"),
    [
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ("0::/", {"memory.max": str(5 * 2**30), "memory.current": "0"}, 2),
        ("4:memory:/\n3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_default_slots_respect_cgroup_limits(tmp_path, monkeypatch, membership, files, slots):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16))
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 2**36, "available": 2**35}))
    for name, text in files.items():
        write(tmp_path / name, text)
    assert capacity.default_slots(tmp_path, write(tmp_path / "membership", membership)) == slots


def test_page_cache_is_not_a_shortage_of_memory(tmp_path):
    for name, text in {"memory.max": "1000", "memory.current": "990", "memory.stat": "inactive_file 700\n"}.items():
        write(tmp_path / name, text)
    assert capacity.memory(tmp_path, write(tmp_path / "membership", "0::/")) == (1000, 710)


@pytest.mark.parametrize(("slots", "running", "claims"), [(None, 1, False), (None, 0, True), (4, 1, True)])
def test_a_task_waits_for_memory_only_by_default_and_only_if_some_will_come_free(
    fleet, farm, monkeypatch, slots, running, claims
):
    monkeypatch.setattr(capacity, "memory", lambda *_: (64 * 2**30, 2**30))
    toolchains = Toolchains.load(Settings.load())
    supervisor = Supervisor(
        Settings(farm.home), fleet.redis.url, fleet.store.as_uri(), toolchains, slots, devices_unknown=True
    )
    assert supervisor.record().short_of_memory == (slots is None)
    (farm.home / "tasks").mkdir(parents=True)
    for number in range(running):
        (farm.home / f"tasks/{number}").mkdir()
    claimed = []
    monkeypatch.setattr("farm.ledger.Ledger.claim", lambda *args: claimed.append(args))
    Slot(supervisor._wanted_lanes(farm.home, [])["slots"]).wake("queue")
    assert bool(claimed) == claims


@pytest.mark.parametrize("last", [None, Unreachable("the broker has gone")])
def test_a_slot_has_removed_its_tasks_folders_when_it_is_idle_again(fleet, farm, monkeypatch, last):
    toolchains = Toolchains.load(Settings.load())
    supervisor = Supervisor(
        Settings(farm.home), fleet.redis.url, fleet.store.as_uri(), toolchains, 1, devices_unknown=True
    )
    lane = supervisor._wanted_lanes(farm.home, [])["slots"]
    (folder := farm.home / "tasks").mkdir(parents=True)
    tokens, all_ran, left = ["a", "b", "c"], threading.Event(), []

    def claim(*_):
        if tokens:
            return SimpleNamespace(token=tokens.pop(), task=None, header=SimpleNamespace(timeout=60))
        left.extend(os.listdir(folder))
        all_ran.set()
        if last:
            raise last

    def remove_slowly(path):
        all_ran.wait(60)
        time.sleep(0.1)
        remove_tree(path)

    monkeypatch.setattr("farm.worker.slot._ONE_WAKE_SECONDS", 600)
    monkeypatch.setattr("farm.worker.slot._PAUSE_SECONDS", 0)
    monkeypatch.setattr("farm.ledger.Ledger.claim", claim)
    monkeypatch.setattr("farm.worker.execute._Attempt.run", lambda attempt: write(attempt.root / "in/a/b", ""))
    monkeypatch.setattr("farm.worker.scratch.remove_tree", remove_slowly)
    Slot(lane).wake(next(iter(lane.queues)))
    assert (sorted(left), os.listdir(folder)) == (["a", "b", "c"], [])
