"""A lease gets its thread only when its first renewal is due, and is then renewed until it is lost."""

import os
import threading
from types import SimpleNamespace

from farm.worker import lease
from tasks.core.log import CappedLog

SHORT, LONG = 0.03, 60


def is_renewed_until_lost():
    answers = [False, True, True]
    with lease.holding(SimpleNamespace(renew=lambda *_: answers.pop()), None, SHORT, CappedLog()) as lost:
        return lost.wait(LONG) and not answers


def test_only_a_lease_that_is_due_is_renewed(monkeypatch):
    renewed = []
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 3600)
    with lease.holding(SimpleNamespace(renew=lambda *_: renewed.append(1)), None, 3600, CappedLog()) as lost:
        assert is_renewed_until_lost()
    assert not renewed and not lost.is_set() and not lease._starter._due


def test_a_lease_is_renewed_after_an_idle_time(monkeypatch):
    monkeypatch.setattr(lease, "_starter", lease._LateStarter())
    before = set(threading.enumerate())
    assert is_renewed_until_lost()
    for thread in set(threading.enumerate()) - before:
        thread.join(LONG)
        assert not thread.is_alive()
    assert is_renewed_until_lost()


def test_a_forked_process_renews_its_own_leases():
    with lease._starter.starting(lambda: None, 3600):
        if (child := os.fork()) == 0:
            try:
                os._exit(not is_renewed_until_lost())
            finally:
                os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_thread_that_the_host_refuses_is_started_later(monkeypatch):
    refusals = [RuntimeError("can't start new thread")]

    def start(thread, real=threading.Thread.start):
        if refusals and threading.current_thread() is not threading.main_thread():
            raise refusals.pop()
        real(thread)

    monkeypatch.setattr(lease, "_starter", lease._LateStarter())
    monkeypatch.setattr(threading.Thread, "start", start)
    assert is_renewed_until_lost() and not refusals
