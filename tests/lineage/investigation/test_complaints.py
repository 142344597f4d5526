"""A complaint is answered only by a cause that fits its days and its direction."""

import pytest

from lineage.core.complaints import Complaint
from tests.lineage.investigation.faults import spoil
from tests.lineage.investigation.proofs import total
from tests.lineage.investigation.shop import RENUMBER, Model, blamed


def about(days, **said):
    return Complaint(since=days[0], until=days[-1], **said)


@pytest.mark.parametrize("name", ["new value", "edit"])
def test_a_fault_that_fits_the_complaint_explains_all_of_it(shop, name):
    sound = spoil(shop, name)
    week = shop.ago(*range(1, 8))
    diagnosis = shop.diagnose(complaint=about(week, expected=total(sound, week)))
    (cause,) = diagnosis.causes
    assert cause.confidence == "certain"
    assert cause.effect.explains == pytest.approx(1, abs=0.01)
    symptom = diagnosis.symptom
    assert symptom.observed == pytest.approx(total(shop.revenue(), week))
    assert symptom.expected == pytest.approx(total(sound, week))
    assert symptom.unexplained == pytest.approx(0, abs=0.01)


def test_a_fault_that_explains_half_of_the_complaint_says_so(shop):
    sound = spoil(shop, "new value")
    days = shop.ago(1, 2, 3)
    lost = total(sound, days) - total(shop.revenue(), days)
    diagnosis = shop.diagnose(complaint=about(days, expected=total(sound, days) + lost))
    assert diagnosis.causes[0].effect.explains == pytest.approx(0.5, abs=0.02)
    assert diagnosis.symptom.unexplained == pytest.approx(0.5, abs=0.02)


def test_a_fault_on_other_days_does_not_answer_it(shop):
    sound = spoil(shop, "new value")
    days = shop.ago(12, 13, 14)
    diagnosis = shop.diagnose(complaint=about(days, expected=1.5 * total(sound, days)))
    assert (diagnosis.verdict, diagnosis.causes) == ("inconclusive", ()), diagnosis.summary


@pytest.mark.parametrize(("name", "direction"), [("duplicates", "low"), ("missing segment", "high")])
def test_a_fault_in_the_other_direction_does_not_answer_it(shop, name, direction):
    spoil(shop, name)
    diagnosis = shop.diagnose(complaint=about(shop.ago(1, 4), direction=direction))
    assert (diagnosis.verdict, diagnosis.causes) == ("inconclusive", ()), diagnosis.summary


def test_of_two_faults_it_picks_the_one_on_its_days(shop):
    shop.change(
        "INSERT INTO orders SELECT * FROM orders WHERE days_old(ordered_at) = 2",
        "DELETE FROM orders WHERE country = 'DE' AND days_old(ordered_at) IN (10, 11)",
    )
    shop.deploy()
    diagnosis = shop.diagnose(complaint=about(shop.ago(10, 11), direction="low"))
    assert blamed(diagnosis) == [("orders", "missing_rows")], diagnosis.summary


def test_a_quiet_day_that_independent_sources_share_is_named_as_the_reason(shop):
    shop.change(
        "DELETE FROM orders WHERE days_old(ordered_at) = 2 AND roll(id, 'quiet', 2) = 0",
        RENUMBER,
        "CREATE TABLE visits AS SELECT row_number() OVER (ORDER BY id, n) AS id, ordered_at AS visited_at "
        "FROM orders, range(6) AS numbers(n) WHERE roll(id * 6 + n, 'visit', 2) = 0",
    )
    shop.models["daily_revenue"] = Model(
        "SELECT s.day, s.revenue, v.visits "
        "FROM (SELECT {day} AS day, SUM(amount) AS revenue FROM {fct_sales} GROUP BY 1) AS s "
        "LEFT JOIN (SELECT CAST(visited_at AS DATE) AS day, COUNT(*) AS visits FROM {visits} GROUP BY 1) AS v "
        "ON v.day = s.day"
    )
    shop.deploy()
    diagnosis = shop.diagnose(complaint=about(shop.ago(2), direction="low"))
    assert (diagnosis.verdict, diagnosis.causes) == ("healthy", ()), diagnosis.summary
    assert "visits" in " ".join([diagnosis.summary, *diagnosis.notes])


@pytest.mark.parametrize("said", [{"expected": 40_000}, {"direction": "low"}], ids=["a total", "a direction"])
def test_a_complaint_that_nothing_explains_is_inconclusive(shop, said):
    shop.deploy()
    diagnosis = shop.diagnose(complaint=about(shop.ago(1, 3), **said))
    assert (diagnosis.verdict, diagnosis.causes) == ("inconclusive", ()), diagnosis.summary
    assert diagnosis.next_steps
