import signal
from pathlib import Path

import pytest

import farm.ledger
from farm.monitor.metrics import BUCKETS
from farm.monitor.store_size import measure
from farm.store import Blob
from tasks.registry import STAGES
from tests.support.farm import Fleet, until
from tests.support.monitor import COUNTERS, PASSWORD, Monitor
from tests.support.sets import adapted_set


def test_the_buckets_are_the_ledgers():
    scripts = Path(farm.ledger.__file__).with_name("lua").joinpath("lib/base.lua").read_text()
    assert f"BUCKETS = {{ {', '.join(BUCKETS[:-1])} }}" in scripts


def test_gauges_follow_a_batch_from_no_worker_to_its_end(farm, fleet):
    def gauges():
        found = monitor.metrics()
        names = [("farm_build_backlog",), ("farm_queue_unserved", "unplaced"), ("farm_build_running",)]
        return [found[name] for name in (*names, ("farm_slots", "busy"), ("farm_slots", "idle"))]

    monitor = Monitor(farm, "--store-capacity-gb", 0.001, env={"FARM_STORE": ""})
    assert {monitor.metrics()[name, stage] for name in COUNTERS for stage in STAGES} == {0}
    assert monitor.get("/api/fleet").json["store"] is None
    assert fleet.ledger.store_named() is None

    hold = farm.standin("bisheng") / "hold"
    hold.touch()
    adapted_set(farm.cwd / "ops", ["a", "b", "c"])
    batch = fleet.submit("ops", "--arch", "dav-2201")
    assert gauges() == [1, 1, 0, 0, 0]
    assert monitor.metrics()["farm_queue_oldest_wait_seconds", "unplaced"] > 0
    worker = fleet.worker(slots=1)
    until(lambda: gauges() == [2, 0, 1, 1, 0])
    hold.unlink()
    fleet.wait(batch)
    assert gauges() == [0, 0, 0, 0, 1]
    worker.terminate()
    worker.wait()
    found = monitor.metrics()
    assert (found["farm_workers", "ready"], found["farm_cache_misses_total", "compile"]) == (0, 3)
    assert until(lambda: monitor.metrics().get(("farm_store_capacity_bytes",))) == int(0.001 * 2**30)


def test_it_starts_without_the_broker_and_follows_it_up_and_down(farm):
    fleet = Fleet(farm, password=PASSWORD)
    try:
        fleet.redis.kill()
        monitor = Monitor(farm)
        assert monitor.metrics() == {("farm_broker_up",): 0}
        assert monitor.get("/healthz").status == 200
        refused = monitor.get("/api/batches")
        assert refused.status == 503
        assert b"does not answer" in refused.body
        fleet.redis.start()
        assert monitor.metrics()["farm_broker_up",] == 1
        fleet.redis.client.hset("farm:meta", "schema", 999)
        assert monitor.metrics() == {("farm_broker_up",): 0}
        assert "incompatible versions" in monitor.log.read_text()
        assert PASSWORD not in refused.body.decode() + monitor.log.read_text()
    finally:
        fleet.close()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_it_holds_the_local_farm_and_leaves_nothing_behind(farm, stop):
    monitor = Monitor(farm)
    (server,) = farm.processes(lambda process: process.name().endswith("-server"))
    farm("status", expect=0)
    assert server.is_running()
    server.kill()
    until(lambda: not server.is_running())
    assert monitor.metrics()["farm_broker_up",] == 1
    monitor.process.send_signal(stop)
    assert monitor.process.wait(60) == 0
    until(lambda: not farm.processes())


def test_a_bucket_has_a_capacity_only_when_given_one():
    class Bucket:
        def blobs(self):
            return [Blob("a", 60, 0), Blob("b", 30, 0)]

    sizes = [measure(Bucket(), limit) for limit in (None, 100, 50)]
    assert [(size.used, size.capacity, size.free) for size in sizes] == [(90, None, None), (90, 100, 10), (90, 50, 0)]
