"""`healthy`, `certain` and a named author each need evidence of their own. Without it the verdict says less."""

import random
from itertools import accumulate

import pytest

from lineage.core.asset_rules import AssetRule, Check
from lineage.core.complaints import Complaint
from lineage.core.kinds import Kind
from lineage.core.observations import Change, KnownIncident, Rule
from lineage.core.probes import CheckResult, Probe
from lineage.core.times import iso
from lineage.signals.policy import DiagnosisPolicy
from tests.lineage.worlds import MONTH, NOW, World, blamed, day, urn

TODAY = [0]
FAILING = {day(-1, 7): "success", day(0, 7): "failure"}
PASSING = {day(-1, 7): "success", day(0, 7): "success"}
UNIQUE = Rule("unique", ("x",))


def sound(*chains):
    world = World(*chains)
    for name in world.assets:
        world.daily(name).nulls(name)
    return world


def daily_totals(newest, seed=0):
    """A table with a row a day, for a year, and its profiles of the last weeks."""
    chance = random.Random(seed)
    totals = list(accumulate([*(chance.uniform(900, 1100) for _ in range(365)), *newest]))
    means = [total / rows for rows, total in enumerate(totals, 1)]
    return World("a").counted("a", range(len(totals) - 28, len(totals) + 1)).figures("a", "revenue", mean=means[-29:])


def test_healthy_says_what_was_not_checked():
    summary = sound("a").describe("a", columns=["x", "y"]).diagnose("a").summary
    assert "Its rows and SQL were not investigated." in summary
    assert "Nothing measures or tests these columns: y." in summary


def test_a_column_that_nothing_examined_is_not_healthy():
    world = sound("a").describe("a", columns=["x", "y"]).counted("a", [500] * 20)
    assert world.diagnose("a", "x").verdict == "healthy"
    assert world.diagnose("a", "y").verdict == "inconclusive"


def test_a_view_is_examined_by_a_profile_of_its_source_column_but_not_by_a_test_of_it():
    world = World("a > view").maps("a", "view", total="x").checked("a", PASSING, tests=Kind.NULL_RATE, column="x")
    assert world.diagnose("view", "total").verdict == "inconclusive"
    assert world.nulls("a").diagnose("view", "total").verdict == "healthy"


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("newest", "expected"),
    [
        ([1050, 950], "healthy"),
        ([0], "inconclusive"),
        ([2000], "inconclusive"),
        ([650, 700, 680], "inconclusive"),
        ([-1000, 1000, 1000], "inconclusive"),
        ([0, 0, 3000], "healthy"),
    ],
)
def test_bad_days_do_not_hide_in_the_mean_of_a_long_history(newest, expected, seed):
    diagnosis = daily_totals(newest, seed).diagnose("a", "revenue")
    assert diagnosis.verdict == expected
    assert ("the total of revenue" in diagnosis.summary) == (expected == "inconclusive")


@pytest.mark.parametrize("newest", [1_607, 17_000])
def test_a_figure_far_from_its_usual_value_is_not_cited_as_good(newest):
    uneven = [(8_000, 5_000, 11_000, 8_100, 10_500)[number % 5] for number in MONTH]
    for world in (World("a").figures("a", "x", mean=[*uneven, newest]), World("a").counted("a", [*uneven, newest])):
        diagnosis = world.daily("a").diagnose("a")
        assert diagnosis.verdict != "healthy"
        assert not any(f"{newest:,}" in item.summary for item in diagnosis.evidence)


@pytest.mark.parametrize(("rows", "expected"), [(50, "inconclusive"), (9_000, "healthy")])
def test_a_roll_up_cannot_vouch_for_the_rows_that_it_sums(rows, expected):
    diagnosis = World("a > b").counted("a", [*[10_000] * 28, 6_000]).counted("b", [rows] * 29).diagnose("b")
    assert diagnosis.verdict == expected
    assert any("There were 6,000 rows" in step for step in diagnosis.next_steps) == (expected == "inconclusive")


def test_doubled_rows_upstream_leave_it_in_doubt_unless_a_test_between_passes():
    world = sound("a > b > c").checked("a", FAILING, column="x", rule=UNIQUE)
    assert world.diagnose("c").verdict == "inconclusive"
    assert world.checked("b", PASSING, column="x", rule=UNIQUE).diagnose("c").verdict == "healthy"


@pytest.mark.parametrize("complaint", [Complaint(), Complaint("2026-03-09", "2026-03-12", 565_000, "low")])
def test_an_unexplained_complaint_is_inconclusive_and_lists_suspects_and_changes(complaint):
    world = sound("a > b").nulls("a", bad=TODAY).updated("a", [day(-2)], "ALTER")
    world.extras["complaint"] = complaint
    diagnosis = world.diagnose("b")
    steps = " ".join(diagnosis.next_steps)
    assert (diagnosis.verdict, "complaint" in diagnosis.summary) == ("inconclusive", True)
    assert "Look at the jump in nulls in a" in steps
    assert "ALTER was run on it" in steps
    assert "`warehouses`" in steps


@pytest.mark.parametrize(("until", "expected"), [(-15, "inconclusive"), (-1, "cause_found")])
def test_a_late_load_explains_no_complaint_about_days_long_before(until, expected):
    world = World("a").daily("a", until=-2)
    world.extras["complaint"] = Complaint(iso(day(-20))[:10], iso(day(until))[:10])
    assert world.diagnose("a").verdict == expected


@pytest.mark.parametrize("kind", [None, Kind.ASSERTION_FAILED])
def test_an_alert_is_not_ended_by_other_checks_of_the_same_data(kind):
    world = World("a").daily("a").checked("a", PASSING).alert("a", kind=kind, at=day(0, 6.5))
    assert world.diagnose("a").verdict == "inconclusive"
    assert world.updated("a", [day(0, 8)]).checked("a", {day(0, 9): "success"}).diagnose("a").verdict == "healthy"


def test_an_alert_is_ended_by_the_check_that_was_failing_then():
    world = World("a").daily("a").checked("a", {**FAILING, day(0, 9): "success"})
    assert world.alert("a", kind=Kind.ASSERTION_FAILED, at=day(0, 7.1)).diagnose("a").verdict == "healthy"


def test_an_alert_is_not_ended_by_a_punctual_update_or_by_another_column():
    assert World("a").daily("a").alert("a", at=day(0, 5)).diagnose("a").verdict == "inconclusive"
    assert sound("a").alert("a", at=day(0, 5), column="y").diagnose("a").verdict == "inconclusive"


@pytest.mark.parametrize(
    "probes",
    [
        pytest.param((), id="no warehouse"),
        pytest.param((Probe(asset=urn("a"), at=NOW, failure="Today's budget is spent."),), id="budget"),
        pytest.param((Probe(asset=urn("a"), at=NOW, failure="It was cancelled after 60 s."),), id="time limit"),
        pytest.param((Probe(asset=urn("a"), at=NOW, failure="The login was refused."),), id="login"),
        pytest.param(
            (
                Probe(
                    asset=urn("a"), at=NOW, checks=(CheckResult("unique(x)", Kind.DISTRIBUTION, "x", None, "", "No."),)
                ),
            ),
            id="one check refused",
        ),
    ],
)
@pytest.mark.parametrize("asked", ["a", "board"])
def test_a_declared_check_that_did_not_run_is_inconclusive(probes, asked):
    world = World("a > board").daily("a").nulls("a")
    assert world.diagnose(asked).verdict == "healthy"
    world.extras["probes"] = probes
    policy = DiagnosisPolicy(assets=(AssetRule("a", checks=(Check(column="x", unique=True),)),))
    diagnosis = world.diagnose(asked, policy=policy)
    assert (diagnosis.verdict, "Settle this for a" in diagnosis.next_steps[0]) == ("inconclusive", True)


@pytest.mark.parametrize("outcomes", [{day(0): "error"}, {day(-1): "success", day(0): "error"}])
def test_a_test_that_could_not_run_is_inconclusive_for_its_own_column(outcomes):
    world = sound("a").nulls("a", "y").checked("a", outcomes, column="x")
    assert [world.diagnose("a", column).verdict for column in (None, "x", "y")] == ["inconclusive"] * 2 + ["healthy"]


@pytest.mark.parametrize(
    ("upstream", "expected"),
    [
        pytest.param(None, "probable", id="only profiled"),
        pytest.param((PASSING, Rule("not_null", ("x",))), "probable", id="another test"),
        pytest.param((PASSING, Rule("unique", ("y",))), "probable", id="another column"),
        pytest.param(({day(-1, 7): "success"}, UNIQUE), "probable", id="on older data"),
        pytest.param((PASSING, UNIQUE), "certain", id="the same test"),
    ],
)
def test_a_failed_test_is_certain_only_if_its_inputs_passed_it(upstream, expected):
    world = sound("a > b").checked("b", FAILING, column="x", rule=UNIQUE)
    if upstream:
        world.checked("a", upstream[0], rule=upstream[1])
    (cause,) = world.diagnose("b").causes
    assert (cause.asset, cause.confidence) == (urn("b"), expected)


def test_an_input_that_is_good_in_another_signal_makes_nothing_certain():
    world = World("a > b").daily("a").counted("a", [500] * 20).nulls("a", "y").nulls("b", bad=TODAY)
    assert world.diagnose("b").causes[0].confidence == "probable"
    assert world.nulls("a").diagnose("b").causes[0].confidence == "certain"


def test_a_failed_run_is_not_certain_while_its_inputs_schema_may_have_changed():
    world = sound("a > b").ran("b", {day(-1, 8): "success", day(0, 8): "failure"})
    assert world.diagnose("b").causes[0].confidence == "certain"
    world.ingested_at = day(0, 7)
    assert world.diagnose("b").causes[0].confidence == "probable"


@pytest.mark.parametrize(
    ("committed", "author"), [(day(-90), None), (day(-5), None), (day(-1, 1), None), (day(-1, 15), "Committer")]
)
def test_an_author_is_named_only_for_a_commit_between_the_last_good_observation_and_the_onset(committed, author):
    world = World("a").nulls("a", bad=TODAY)
    world.extras["changes"] = (
        Change(urn("a"), "commit", committed, committed, "Committer", "A commit"),
        Change(urn("a"), "definition", day(-1, 7), day(0, 7), "urn:li:corpuser:datahub", "Its SQL changed"),
    )
    assert world.diagnose("a").causes[0].change.author == author


def test_no_author_is_named_without_a_good_observation():
    world = World("a").checked("a", {day(0, 7): "failure"})
    world.extras["changes"] = (Change(urn("a"), "commit", day(-1), day(-1), "Committer", "A commit"),)
    diagnosis = world.diagnose("a")
    assert (blamed(diagnosis), diagnosis.causes[0].change.author) == ({"a": "assertion_failed"}, None)


def test_a_known_incident_does_not_widen_what_a_total_usually_gains():
    world = daily_totals([0, 0, *[1000] * 12, 0])
    assert world.diagnose("a", "revenue").verdict == "healthy"
    world.extras["known_incidents"] = (KnownIncident(urn("a"), day(-14), day(-12)),)
    assert world.diagnose("a", "revenue").verdict == "inconclusive"
