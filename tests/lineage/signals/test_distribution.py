import pytest

from lineage.core.observations import Usage
from tests.lineage.worlds import MONTH, World, blamed, day, why_rejected

MEANS = [100 + number % 4 / 2 for number in MONTH]
IDS = [5_000 * position + 40 * (position % 3) for position in range(1, 30)]


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        pytest.param({"mean": MEANS}, "healthy", id="steady"),
        pytest.param({"mean": [*MEANS, 160]}, "cause_found", id="the mean moves"),
        pytest.param({"mean": [*MEANS, 110], "stdev": [3] * 30}, "cause_found", id="by three deviations"),
        pytest.param({"mean": [*MEANS, 110], "stdev": [60] * 30}, "healthy", id="by little, for its spread"),
        pytest.param({"min": [1] * 30, "max": [*[150] * 29, 14_280]}, "cause_found", id="one huge value"),
        pytest.param({"min": [1] * 30, "max": [*[150] * 29, 190]}, "healthy", id="a new record"),
        pytest.param({"min": [*[1] * 29, -20], "max": [900] * 30}, "cause_found", id="a negative amount"),
        pytest.param({"distinct": [*[40] * 29, 1]}, "cause_found", id="one value everywhere"),
        pytest.param({"distinct": [*[5] * 29, 7]}, "healthy", id="two more statuses"),
        pytest.param(
            {"mean": [one / 2 for one in IDS], "max": IDS, "min": [1] * 29, "distinct": IDS}, "healthy", id="ids"
        ),
        pytest.param({"max": [*IDS[:22], *[IDS[21]] * 7], "min": [1] * 29}, "healthy", id="ids that pause"),
    ],
)
def test_a_figure_is_judged_by_its_history(figures, expected):
    assert World("a").figures("a", "x", **figures).diagnose("a").verdict == expected


def test_nulls_that_were_filled_in_explain_a_shift_in_values():
    world = World("a > b").maps("a", "b", y="x").nulls("a", bad=[0]).figures("a", "x", mean=MEANS)
    assert blamed(world.figures("b", "y", mean=[*MEANS[1:], 60]).diagnose("b")) == {"a": "null_rate"}


def test_usage_is_reported_but_is_never_a_cause_nor_a_sign_of_health():
    world = World("a > b")
    for name in "ab":
        world.seen[name]["usage"] = [Usage(day(number - 1, 0), 200 if number else 3) for number in MONTH]
    diagnosis = world.diagnose("b")
    assert (diagnosis.verdict, diagnosis.coverage.inspected) == ("inconclusive", 0)
    assert "never a cause" in why_rejected(diagnosis, "a")
