"""How a submitter learns whether results' conditions hold on the hosts that would build them."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from farm.ledger import Ledger
from farm.ledger.questions import Question
from farm.ledger.records import Result
from farm.planning.hits import HostCheck, SetChecker, host_sets
from tasks.core.conditions import ConditionSets, Host
from tasks.core.files import Read

if TYPE_CHECKING:
    from farm.worker.toolchains import Toolchains

_ANSWER_SECONDS = 20
_SILENT_SECONDS = 2


def on_this_host(toolchains: Toolchains, read: Read) -> HostCheck:
    @cache
    def checker(platform: str) -> SetChecker | None:
        toolchain = toolchains.with_platform(platform)
        return SetChecker(Host(toolchain), ConditionSets(read)) if toolchain else None

    def check(platform: str, results: Sequence[Result]) -> list[bool]:
        found = checker(platform)
        return found(platform, results) if found else [False] * len(results)

    return check


class OnWorkers:
    """Asks one worker, and then, for each result that does not hold there, the worker that made it.

    A result with no answer is no hit yet. Its task is queued, and the worker that claims it looks again.
    """

    def __init__(self, ledger: Ledger, meanwhile: Callable[[], object] = lambda: None) -> None:
        """`meanwhile` is called whenever a worker has been asked, and before its answer is read."""
        self._ledger, self._meanwhile = ledger, meanwhile
        self._workers = sorted(ledger.fleet.workers(), key=lambda worker: (worker.silent > 1, worker.id))
        self._verdicts: dict[tuple[str, str], dict[str, bool]] = {}
        self._mute: set[str] = set()

    def __call__(self, platform: str, results: Sequence[Result]) -> list[bool]:
        # Most results have the same maker and the same sets as many others.
        traits = [(result.worker, *host_sets(result)) for result in results]
        samples = dict(zip(traits, results, strict=True))
        verdicts = dict(zip(samples, self._judge(platform, list(samples.values())), strict=True))
        return [verdicts[one] for one in traits]

    def _judge(self, platform: str, results: Sequence[Result]) -> list[bool]:
        able = [
            worker.id
            for worker in self._workers
            if any(offer.builds and offer.observes and offer.has_platform(platform) for offer in worker.offers)
        ]
        verdicts = [not host_sets(result) for result in results]
        for by_maker in (False, True):
            first = next((worker for worker in able if worker not in self._mute), None)
            asked: dict[str, list[int]] = {}
            for at, result in enumerate(results):
                worker = result.worker if by_maker and result.worker in able else first
                if worker and not verdicts[at]:
                    asked.setdefault(worker, []).append(at)
            self._ask(platform, {worker: [results[at] for at in asked[worker]] for worker in asked})
            for worker, numbers in asked.items():
                known = self._verdicts[worker, platform]
                for at in numbers:
                    verdicts[at] = all(map(known.get, host_sets(results[at])))
        return verdicts

    def _ask(self, platform: str, results: dict[str, list[Result]]) -> None:
        questions = {}
        for worker, its in results.items():
            known = self._verdicts.setdefault((worker, platform), {})
            new = {digest for result in its for digest in host_sets(result)} - known.keys()
            if new and worker not in self._mute:
                questions[worker] = self._ledger.questions.ask(worker, platform, new)
        if questions:
            self._meanwhile()
        deadline = time.monotonic() + _ANSWER_SECONDS
        for worker, question in questions.items():
            holding = self._await(worker, question, deadline)
            self._verdicts[worker, platform] |= {digest: digest in holding for digest in question.sets}

    def _await(self, worker: str, question: Question, deadline: float) -> set[str]:
        while (holding := self._ledger.questions.answer_to(question)) is None:
            is_alive = any(one.id == worker and one.silent < _SILENT_SECONDS for one in self._ledger.fleet.workers())
            if not is_alive or time.monotonic() > deadline:
                self._mute.add(worker)
                return set()
        return holding
