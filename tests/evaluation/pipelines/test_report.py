import pytest

from evaluation.pipelines.catalog import urn_of
from evaluation.pipelines.outcomes import Blamed, Key, PipelineOutcome, Planted, Question
from evaluation.pipelines.recipes import FAULT_KINDS, Recipe
from evaluation.pipelines.report import Undecidable, summarise_pipelines
from evaluation.scores import Share


def outcome(planted=(), found=(), *, verdict=None, kind="null_keys", certain=True, undecidable=""):
    key = Key(
        recipe=Recipe(1, 7, kind if planted else "ordinary", "billing", history=False),
        causes=tuple(Planted(table, kind, "it broke") for table in planted),
        harmless=(),
        column="net_cash",
        move=0.5,
        undecidable=undecidable,
    )
    return PipelineOutcome(
        question=Question(urn_of("billing", "marts.daily_cash"), "net_cash", "2026-03-01T09:00:00Z"),
        key=key,
        verdict=verdict or ("cause_found" if found else "healthy"),
        causes=tuple(Blamed(table, "volume", certain) for table in found),
    )


@pytest.mark.parametrize(
    ("answered", "right"),
    [
        (outcome(["a", "b"], ["b", "a"]), True),
        (outcome(["a"], ["a", "a"]), True),
        (outcome(["a"], ["a", "b"]), False),
        (outcome(["a", "b"], ["a"]), False),
        (outcome(["a"], verdict="inconclusive"), False),
        (outcome(), True),
        (outcome(verdict="inconclusive"), False),
        (outcome(found=["a"]), False),
    ],
)
def test_an_answer_is_right_only_if_it_blames_exactly_what_was_planted(answered, right):
    assert answered.is_right == right


def test_undecidable_faults_are_reported_apart_but_their_certain_causes_count():
    outcomes = [
        outcome(["a"], ["a"]),
        outcome(["a"]),
        outcome(["a"], undecidable="no trace"),
        outcome(["a"], ["b"], undecidable="no trace"),
        outcome(found=["b"], certain=False),
        outcome(verdict="inconclusive"),
        outcome(),
    ]
    report = summarise_pipelines(1, outcomes)
    scores = report.overall
    assert (scores.exact, scores.exact_of_all) == (Share(1, 2), Share(1, 4))
    assert (scores.called_healthy, scores.called_healthy_of_all) == (Share(1, 2), Share(2, 4))
    assert (scores.certain_right, scores.false_alarms) == (Share(1, 2), Share(1, 3))
    assert report.undecidable == (Undecidable("no trace", 2, exact=0, wrong_cause=1, inconclusive=0, healthy=1),)
    assert [(miss.planted, miss.found) for miss in report.wrong] == [
        ("a: it broke", "healthy"),
        ("healthy", "b volume"),
        ("healthy", "inconclusive"),
    ]


def test_the_targets_need_every_kind_measured_and_none_weak_or_crashing():
    perfect = [outcome(), *(outcome(["a"], ["a"], kind=kind) for kind in FAULT_KINDS)]
    assert summarise_pipelines(1, perfect).met is True
    assert summarise_pipelines(1, perfect[:-1]).met is None
    assert summarise_pipelines(1, [*perfect, outcome(verdict="error")]).met is False

    weak = summarise_pipelines(1, [*perfect, outcome(["a"], verdict="inconclusive", kind="outliers")])
    assert [target.name for target in weak.targets if not target.met] == [
        "Pipelines: no kind under 80% (weakest: outliers)"
    ]
