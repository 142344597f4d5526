"""An incident's alerts, summarised by asset. A page needs three queries, even for thousands of alerts."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.contrib.postgres.aggregates import ArrayAgg
from django.db.models import Count, Max, Min, Q, QuerySet, TextField, Value
from django.db.models.functions import Coalesce, NullIf
from msgspec import Struct

from incidents.models import Alert

# Until it is traced, an alert has only the name that it gave.
SUBJECT = Coalesce(NullIf("urn", Value("")), "asset", output_field=TextField())


class Fold(Struct, frozen=True, kw_only=True):
    subject: str
    newest: Alert
    count: int
    # Those that their senders have not resolved.
    firing: int
    sources: list[str]
    first_at: datetime
    last_at: datetime


def totals(alerts: QuerySet[Alert]) -> dict[str, Any]:
    return alerts.filter(status=Alert.Status.FIRING).aggregate(count=Count("pk"), assets=Count(SUBJECT, distinct=True))


def by_asset(alerts: QuerySet[Alert]) -> QuerySet[Alert, Any]:
    """The rows that `folds` takes, with the most alerts first. A resolution is not counted as an alert."""
    return (
        alerts.filter(status=Alert.Status.FIRING)
        .values(subject=SUBJECT)
        .annotate(
            count=Count("pk"),
            firing=Count("pk", filter=Q(ended=False)),
            sources=ArrayAgg("source", distinct=True),
            first_at=Min(Coalesce("at", "received_at")),
            last_at=Max(Coalesce("at", "received_at")),
            last=Max("pk"),
        )
        .order_by("-count", "subject")
    )


def load_folds(rows: Iterable[Any]) -> list[Fold]:
    by_newest = {row.pop("last"): row for row in rows}
    newest = Alert.objects.defer("labels").in_bulk(list(by_newest))
    return [Fold(newest=newest[pk], **row) for pk, row in by_newest.items()]
