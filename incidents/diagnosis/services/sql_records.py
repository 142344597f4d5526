"""The SQL that tables have had, from uploaded manifests and from what diagnoses read in DataHub."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from typing import cast

from django.db import transaction
from django.db.models import Exists, OuterRef

from approvals.canonical import storable_text
from approvals.locks import lock
from incidents.models import SqlRecord, SqlText
from lineage.core.snapshot import Asset
from lineage.core.times import millis, moment
from lineage.core.urns import name_of
from lineage.gateways.definitions.versions import Source, SqlVersion

LOCK = "sql-records"


def versions_of(assets: Collection[Asset]) -> Iterator[SqlVersion]:
    """A manifest counts only if it built this very table, and not the same model in a developer's schema."""
    by_subject = defaultdict(list)
    for asset in assets:
        for subject in filter(None, (asset.urn, asset.dbt_id)):
            by_subject[subject].append(asset)
    for record in SqlRecord.objects.filter(subject__in=by_subject).select_related("sql", "template").order_by("pk"):
        for asset in by_subject[record.subject]:
            if not record.table or _is_table(asset, record.table):
                yield SqlVersion(
                    asset=asset.urn,
                    source=cast(Source, record.source),
                    origin="manifest" if record.table else "seen",
                    sql=record.sql.text,
                    template=record.template.text,
                    first_seen=millis(record.first_seen),
                    last_seen=millis(record.last_seen),
                    reproduce=record.reproduce,
                    actor=record.actor,
                )


def keep(versions: Iterable[SqlVersion], tables: Mapping[str, str] | None = None) -> None:
    """For a manifest, each version's `asset` is a dbt id, and `tables` has the table that it built."""
    texts: dict[str, str] = {}
    records = [
        SqlRecord(
            subject=storable_text(version.asset),
            table=storable_text((tables or {}).get(version.asset, "")).casefold(),
            source=version.source,
            sql_id=_collect_text(version.sql, texts),
            template_id=_collect_text(version.template, texts),
            first_seen=moment(version.first_seen),
            last_seen=moment(version.last_seen),
            reproduce=storable_text(version.reproduce),
            actor=storable_text(version.actor),
        )
        for version in sorted(versions, key=lambda version: version.first_seen)
    ]
    if not records:
        return
    with transaction.atomic():
        lock(LOCK)
        stored = set(SqlText.objects.filter(pk__in=texts).values_list("pk", flat=True))
        SqlText.objects.bulk_create((SqlText(key, texts[key]) for key in texts.keys() - stored), batch_size=200)
        _merge(records)


def forget(*, before: datetime) -> None:
    if not SqlRecord.objects.filter(last_seen__lt=before).exists():
        return
    with transaction.atomic():
        lock(LOCK)
        SqlRecord.objects.filter(last_seen__lt=before).delete()
        as_sql = Exists(SqlRecord.objects.filter(sql=OuterRef("pk")))
        as_template = Exists(SqlRecord.objects.filter(template=OuterRef("pk")))
        SqlText.objects.filter(~as_sql, ~as_template).delete()


def _merge(records: list[SqlRecord]) -> None:
    """The same SQL again lengthens the record before it, so that a nightly upload adds no rows."""
    timelines = defaultdict(list)
    for existing in SqlRecord.objects.filter(subject__in={record.subject for record in records}):
        timelines[existing.subject, existing.table, existing.source].append(existing)
    added = []
    lengthened = {}
    for record in records:
        timeline = timelines[record.subject, record.table, record.source]
        earlier = [existing for existing in timeline if existing.first_seen <= record.first_seen]
        previous = max(earlier, key=lambda existing: existing.first_seen, default=None)
        if previous is None or (previous.sql_id, previous.template_id) != (record.sql_id, record.template_id):
            timeline.append(record)
            added.append(record)
        elif record.last_seen > previous.last_seen:
            previous.last_seen = record.last_seen
            if previous.pk:
                lengthened[previous.pk] = previous
    SqlRecord.objects.bulk_create(added, batch_size=1000)
    SqlRecord.objects.bulk_update(lengthened.values(), ["last_seen"], batch_size=1000)


def _collect_text(text: str, texts: dict[str, str]) -> str:
    """Adds the text to `texts` under its digest, and returns the digest."""
    text = storable_text(text)
    digest = hashlib.sha256(text.encode()).hexdigest()
    texts[digest] = text
    return digest


def _is_table(asset: Asset, table: str) -> bool:
    """DataHub may put a platform instance before the name."""
    return any(f".{name_of(urn).casefold()}".endswith(f".{table}") for urn in asset.urns)
