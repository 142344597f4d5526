"""What alerts have reported, as evidence for a diagnosis."""

from collections.abc import Collection, Iterable

from django.db.models import Q

from incidents.models import Alert, Incident
from incidents.models.incidents import ACTIVE
from lineage.core.kinds import Kind
from lineage.core.observations import Report
from lineage.core.times import millis
from lineage.core.urns import column_name

MOST_REPORTS = 2000
STANDING = Alert.objects.filter(status=Alert.Status.FIRING, ended=False).defer("message", "labels").order_by("-pk")


def reports(incident: Incident | None, root: str, assets: Collection[str]) -> list[Report]:
    """On the asset itself, the incident's own alerts. Above it, any unresolved incident's."""
    above = STANDING.filter(urn__in=[urn for urn in assets if urn != root], incident__state__in=ACTIVE).exclude(urn="")
    found = [(alert, alert.urn) for alert in above.filter(kind__in=list(Kind))[:MOST_REPORTS]]
    if incident:
        # One without a URN is from a release in which all of an incident's alerts were about its own asset.
        own = STANDING.filter(Q(urn=root) | Q(urn="", state=Alert.State.GROUPED), incident=incident)
        found += [(alert, root) for alert in own[:MOST_REPORTS]]
    return as_reports(found)


def as_reports(alerts: Iterable[tuple[Alert, str]]) -> list[Report]:
    """Of those that say the same, the first and the last."""
    alike: dict[tuple[str, str, str], list[Alert]] = {}
    for alert, urn in sorted(alerts, key=lambda pair: (pair[0].at or pair[0].received_at, pair[0].pk)):
        alike.setdefault((urn, alert.kind, column_name(alert.column)), []).append(alert)
    return [
        Report(
            asset=urn,
            received_at=millis(alert.received_at),
            at=millis(alert.at) if alert.at else None,
            kind=Kind(kind) if kind in list(Kind) else None,
            column=column or None,
            title=alert.title,
            url=alert.url,
            reference=str(alert.pk),
        )
        for (urn, kind, column), same in alike.items()
        for alert in {same[0], same[-1]}
    ]
