"""Each graded asset with its latest grade: filtered, sorted, and as a file."""

from collections.abc import Iterator
from datetime import UTC
from itertools import islice
from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Lower
from django.utils import timezone

from approvals import audit
from approvals.access import require
from approvals.actors import Actor
from approvals.roles import ANY_ROLE, Scope
from incidents.models.trust import TrustAsset
from incidents.reports.services.exports import FORMATS, Export, csv_chunks
from incidents.trust.events import TRUST_EXPORT
from lineage.core.urns import platform_of

SORTS = {
    "grade": ("-latest__grade", "latest__score"),
    "score": ("latest__score",),
    "asset": ("folded",),
    "upstream": ("-latest__upstream",),
    "gain": ("-latest__gain",),
    "graded": ("-latest__at",),
}
FIELDS = (
    *("asset", "name", "platform", "type", "grade", "score", "unverified", "upstream"),
    *("fix_first", "gain", "owners", "domains", "graded_at"),
)
PAGE_SIZE = 500
GRADED = TrustAsset.objects.select_related("latest").defer("latest__result", "latest__policy")


def summary(
    *, q: str = "", grade: str = "", type: str = "", batch: int | None = None, sort: str = ""
) -> QuerySet[TrustAsset]:
    """`grade` is a letter, or `unverified`. A sort starts with the worst, most or newest; a leading `-` reverses it."""
    rows = GRADED.filter(name__icontains=q)
    if grade:
        rows = rows.filter(latest__unverified=True) if grade == "unverified" else rows.filter(latest__grade=grade)
    if type:
        rows = rows.filter(type=type)
    if batch:
        rows = rows.filter(grades__batch=batch)
    ordered = rows.alias(folded=Lower("name")).order_by(*SORTS[sort.removeprefix("-") or "grade"], "folded", "pk")
    return ordered.reverse() if sort.startswith("-") else ordered


def export_summary(reader: Actor, **filters: Any) -> Export:
    require(reader, ANY_ROLE, TRUST_EXPORT, "trust", scope=Scope.READ)
    used_filters = {name: value for name, value in filters.items() if value}
    audit.record(reader, TRUST_EXPORT, "trust", after={"filters": used_filters})
    # The order is fixed now, so that a batch that is running neither repeats a row nor drops one.
    ids = iter(list(summary(**filters).values_list("pk", flat=True)))

    def pages() -> Iterator[list[dict[str, Any]]]:
        while page := list(islice(ids, PAGE_SIZE)):
            assets = GRADED.in_bulk(page)
            yield [dict(zip(FIELDS, _cells(assets[pk]), strict=True)) for pk in page]

    return Export(f"headwater-trust-{timezone.now():%Y-%m-%d}.csv", FORMATS["csv"], csv_chunks(FIELDS, pages()))


def _cells(asset: TrustAsset) -> tuple[object, ...]:
    latest = asset.latest
    assert latest
    assert latest.at
    return (
        *(asset.urn, asset.name, platform_of(asset.urn), asset.type),
        *(latest.grade, latest.score, latest.unverified, latest.upstream, latest.fix_first, latest.gain),
        *(" ".join(asset.owners), " ".join(asset.domains), f"{latest.at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"),
    )
