import msgspec
import pytest
from msgspec.structs import replace

from evaluation.metadata.generator.cases import make_case
from evaluation.metadata.generator.key import Planted
from evaluation.metadata.generator.recipe import FAULT_KINDS, Recipe
from evaluation.metadata.grading import runner
from evaluation.metadata.grading.baselines import baseline_answers
from evaluation.metadata.grading.outcomes import METHODS, Answer, Blamed, Outcome
from evaluation.metadata.grading.report import summarise
from evaluation.sandbox import Sandbox
from lineage.core.graph import Graph
from lineage.core.kinds import Kind
from lineage.core.observations import History, Profile
from lineage.core.snapshot import Asset, Edge, make_snapshot


def urn(name):
    return f"urn:li:dataset:(urn:li:dataPlatform:snowflake,dw.{name},PROD)"


def blames(names, kind=Kind.VOLUME):
    return Answer("cause_found", tuple(Blamed(urn(name), kind) for name in names))


def fault(answer, planted="a", kind=Kind.VOLUME):
    causes = tuple(Planted(urn(name), kind, None, "") for name in planted)
    return Outcome(Recipe(1, 1, "one_cause", 10, 10, (kind,)), "cause_found", causes, dict.fromkeys(METHODS, answer))


def trap(answer):
    return Outcome(Recipe(1, 2, "trap", 10, 0, variant="old_view"), "healthy", (), dict.fromkeys(METHODS, answer))


def flawless():
    return [*(fault(blames("a"), kind=kind) for kind in FAULT_KINDS * 20), *[trap(Answer("healthy"))] * 50]


@pytest.mark.parametrize(
    ("answer", "right"),
    [(blames("ba"), True), (blames("a"), False), (blames("abc"), False), (Answer("inconclusive"), False)],
)
def test_only_the_exact_set_of_causes_is_right(answer, right):
    assert fault(answer, "ab").is_right("headwater") is right


@pytest.mark.parametrize(
    ("more", "missed"),
    [
        ([], []),
        ([fault(blames("b"))] * 3, ["no fault kind under 90% (weakest: volume)"]),
        ([fault(Answer("inconclusive"), kind=kind) for kind in FAULT_KINDS], ["at least 97% exact at 10% noise"]),
        ([trap(Answer("inconclusive"))], ["every trap refused"]),
        ([trap(blames("a"))], ["at most 1% false alarms", "every trap refused"]),
        ([fault(Answer("error", error="KeyError"))], ["no crash"]),
    ],
)
def test_each_target_can_be_missed(more, missed):
    report = summarise(1, flawless() + more)
    assert [target.name for target in report.targets if not target.met] == [f"Metadata only: {name}" for name in missed]
    assert (report.met, len(report.wrong)) == (not missed, len(more))


def test_a_target_with_no_case_is_not_met():
    assert summarise(1, [fault(blames("a"))]).met is None


def baselines(edges, anomalies, silent=""):
    """Single letters; "ab" says that a feeds b, and z is asked about."""
    names = set("".join(edges.split()))
    snapshot = make_snapshot(
        root=urn("z"),
        at=0,
        assets=[Asset(urn(name)) for name in names],
        edges=[Edge(urn(parent), urn(child)) for parent, child in edges.split()],
        histories=[History(urn(name), profiles=(Profile(0, 1),)) for name in names - set(silent)],
    )
    answers = baseline_answers(Graph(snapshot), [Blamed(urn(name), kind) for name, kind in anomalies.items()])
    return [answer.causes[0].asset[-7] if answer.causes else answer.verdict for answer in answers.values()]


@pytest.mark.parametrize(
    ("edges", "anomalies", "silent", "expected"),
    [
        ("ab bc cz", dict.fromkeys("abcz", Kind.VOLUME), "", ["c", "a"]),
        ("ab bc cz az", dict.fromkeys("abz", Kind.VOLUME), "", ["a", "a"]),
        ("ab bc cb cz", dict.fromkeys("abcz", Kind.VOLUME), "", ["c", "a"]),
        ("az bz", {"a": Kind.NULL_RATE, "b": Kind.VOLUME, "z": Kind.VOLUME}, "", ["b", "b"]),
        ("az", {"a": Kind.USAGE, "z": Kind.VOLUME}, "", ["z", "z"]),
        ("az", {"a": Kind.VOLUME}, "", ["healthy", "healthy"]),
        ("az", {"a": Kind.VOLUME}, "z", ["a", "a"]),
        ("az", {}, "az", ["inconclusive", "inconclusive"]),
    ],
    ids=["chain", "shortcut", "cycle", "tie", "usage", "looks healthy", "stand-in", "blind"],
)
def test_the_baselines_are_no_straw_men(edges, anomalies, silent, expected):
    assert baselines(edges, anomalies, silent) == expected


@pytest.mark.parametrize("kind", FAULT_KINDS)
def test_the_engine_finds_a_small_fault_of_each_kind_through_the_gateway(kind):
    outcome, diagnosis = runner.grade(make_case(Recipe(1, 1, "one_cause", 12, 10, (kind,))))
    assert outcome.is_right("headwater"), outcome
    assert diagnosis.coverage.assets >= 12


def test_the_key_reaches_neither_the_catalog_nor_the_engine(monkeypatch):
    loaded = []

    class Watched(Sandbox):
        def load_records(self, records):
            loaded.append(msgspec.json.encode(records))
            return super().load_records(records)

    monkeypatch.setattr(runner, "Sandbox", Watched)
    case = make_case(Recipe(1, 1, "one_cause", 12, 0, (Kind.VOLUME,)))
    forged = replace(case.key, causes=(Planted(urn("elsewhere"), Kind.FRESHNESS, None, ""),), story=("Lies.",))
    (honest, first), (misled, second) = runner.grade(case), runner.grade(replace(case, key=forged))
    assert loaded[0] == loaded[1]
    assert first == second
    assert honest.answers == misled.answers
    assert honest.is_right("headwater")
    assert not misled.is_right("headwater")


def test_a_case_that_cannot_be_diagnosed_is_wrong_and_says_why():
    case = make_case(Recipe(1, 1, "healthy", 10, 0))
    outcome, _ = runner.grade(replace(case, scenario=replace(case.scenario, records=[])))
    assert summarise(1, [outcome]).wrong[0].found.startswith("AssetUnknown")
