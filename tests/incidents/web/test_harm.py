"""How wrong each hold is, on the recall's page."""

from approvals.canonical import storable
from incidents.models import Hold, Recall
from lineage.investigation.harm.result import Harm
from tests.incidents.web.builders import new_holds

AT = "2026-11-20T08:00:00Z"


def wrong_by(share):
    summary = f"revenue is {share:.0%} too high on 1 day."
    figures = {"share": share, "observed": 1000 + 1000 * share, "without": 1000.0, "days": ("2026-11-17",)}
    return Harm(state="wrong", summary=summary, at=AT, method="undone", reproduce="SELECT 49", **figures)


def test_owners_come_in_the_order_of_their_most_wrong_hold(desk, browser, incident):
    desk.responder.post(f"incidents/{incident.pk}/recall/")
    holds = new_holds(Recall.objects.get(), 5)
    harms = [Harm(state="no_difference", summary="No difference.", at=AT), None, *map(wrong_by, (0.05, 0.2, 0.49))]
    for hold, harm, team in zip(holds, harms, "abcdc", strict=True):
        facts = {"harm": storable(harm), "harm_weight": harm.weight} if harm else {}
        Hold.objects.filter(pk=hold.pk).update(owners=[f"urn:li:corpGroup:{team}"], **facts)
    page = browser("viewer").open(f"/incidents/{incident.pk}/recall/")
    cause = Hold.objects.get(is_cause=True)
    listed = [row["id"] for row in page.one(id="hold-rows").all("li")]
    assert listed == [f"hold-{hold.pk}" for hold in (cause, holds[4], holds[2], holds[3], holds[1], holds[0])]
    worst = page.one(id=f"hold-{holds[4].pk}").text
    for said in ("revenue is 49% too high on 1 day.", "1,490 as stored, 1,000 without the fault", "SELECT 49"):
        assert said in worst
    assert "Not measured yet." in page.one(id=f"hold-{holds[1].pk}").text
