"""A submitter asks workers about each condition set once, and works while they answer."""

from types import SimpleNamespace

from farm.client.host_checks import OnWorkers
from farm.ledger.records import Result

OFFER = SimpleNamespace(builds=True, observes=True, has_platform=lambda platform: True)


class Workers:
    """Stands for the ledger of a fleet in which each worker has these sets holding."""

    def __init__(self, **holding):
        self.holding, self.events = holding, []
        self.fleet = self.questions = self

    def workers(self):
        return [SimpleNamespace(id=name, silent=0, offers=[OFFER]) for name in self.holding]

    def ask(self, worker, platform, sets):
        self.events.append((worker, sorted(sets)))
        return SimpleNamespace(worker=worker, sets=list(sets))

    def answer_to(self, question):
        self.events.append("answer")
        return self.holding[question.worker] & set(question.sets)


def made(worker, system):
    return Result(worker=worker, observed={"inputs": "checked by the submitter", "system": system})


def test_results_share_a_verdict_only_with_the_same_maker_and_sets():
    check = OnWorkers(Workers(a={"x"}, b={"y"}))
    results = [made("a", "x"), made("a", "y"), made("b", "y"), made("b", "z"), made("a", "x"), made("a", "y")]
    assert check("platform", [*results, Result()]) == [True, False, True, False, True, False, True]


def test_other_work_is_done_between_a_question_and_its_answer():
    workers = Workers(a={"x"})
    check = OnWorkers(workers, meanwhile=lambda: workers.events.append("work"))
    assert check("platform", [made("a", "x")] * 2) + check("platform", [made("a", "x")]) == [True] * 3
    assert workers.events == [("a", ["x"]), "work", "answer"]
