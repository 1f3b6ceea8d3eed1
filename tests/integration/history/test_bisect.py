import signal

from tests.support.farm import until
from tests.support.repositories import Repository, times


def everything_in(folder):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*")}


def bisect(farm, repository, case, good, *more, expect=0):
    words = ["bisect", "farm.toml", "--case", case, "--good", good, "--bad", "HEAD", "--json", *more]
    return farm(*words, cwd=repository.top, expect=expect).json


def test_a_slower_kernel_and_a_failure_are_found_in_a_dirty_checkout(fleet, tmp_path):
    farm, repository = fleet.farm, Repository(tmp_path / "我的 项目")
    fleet.worker()
    good = repository.start()
    repository.git("checkout", "-q", "-b", "side")
    repository.commit({"notes": "one"})
    slower = repository.commit(times(big=1000, small=50), "Make it slower")
    repository.commit({"notes": "two"})
    repository.git("checkout", "-q", "main")
    repository.commit({"check/check.sh": "true # still"})
    failing = repository.commit({"check/check.sh": "echo 'error: wrong sum'; false"})
    repository.git("merge", "-q", "--no-edit", "side")
    repository.commit({"notes": "three"})
    repository.write({**times(big=1, small=1), "untracked": ""})
    before = everything_in(repository.top)

    found = bisect(farm, repository, "speed", good)
    assert (found["status"], found["commit"], found["subject"]) == ("found", slower, "Make it slower")
    assert (found["symptom"]["figure"], found["clock"]) == (["run", "small"], "cpu")
    assert "uncommitted" in found["notes"][0]
    assert set(repository.calls.read_text().splitlines()) == {"big 1000 small 10", "big 1000 small 50"}
    found = bisect(farm, repository, "right", good)
    assert (found["commit"], found["reason"]) == (failing, "the case fails: error: wrong sum")
    assert everything_in(repository.top) == before

    repository.commit({"check/check.sh": "sleep 600"})
    waiting = farm.start("bisect", "farm.toml", "--case", "right", "--good", good, "--json", cwd=repository.top)
    until(lambda: farm.processes(lambda process: "sleep" in process.name()))
    waiting.send_signal(signal.SIGINT)
    assert farm.finish(waiting, expect=1).json["status"] == "inconclusive"
    assert fleet.ledger.batches(1)[0].status == "cancelled"


def test_builds_that_fail_are_skipped_and_a_case_may_be_new(farm, tmp_path):
    repository = Repository(tmp_path / "project")
    script = "mkdir out; cp answer out/ && echo 'error: no answer' && test -s answer"
    good = repository.commit({"ops/build.sh": script, "ops/answer": "right"})
    broken = repository.commit({"ops/answer": ""})
    repository.commit({"ops/answer": "right", "ops/README": "The outputs are the same."})
    hidden = repository.commit({"ops/answer": ""})
    wrong = repository.commit({"ops/answer": "wrong"})
    batch = """
        [[set]]
        path = "ops"
        arches = ["host"]
        command = ["sh", "build.sh"]
        outputs = ["out/answer"]
        [[verify]]
        name = "answer"
        needs = "ops"
        path = "new"
        chip = "host"
        command = ["sh", "check.sh"]
    """
    repository.write({"farm.toml": batch, "new/check.sh": "grep right out/answer"})
    found = bisect(farm, repository, "answer", good, expect=1)
    assert found["reason"].startswith("1 commit(s) just before")
    assert (found["status"], found["commit"], found["suspects"]) == ("inconclusive", None, [hidden, wrong])
    assert list(found["skipped"]) == [broken, hidden]
    assert "does not build" in found["skipped"][broken]
