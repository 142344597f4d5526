"""When dbt built and skipped each model, by the artifacts that were uploaded."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

import msgspec
from django.db import transaction
from django.utils import timezone
from msgspec.structs import replace

from approvals.canonical import digest, storable, storable_text
from approvals.locks import lock
from incidents.models.runs import ModelRuns
from incidents.recalls.services.relations import is_on_other_platform, is_table
from lineage.core.observations import MAX_REPORTED_RUNS, ReportedRun
from lineage.core.snapshot import Asset

LOCK = "model-runs"
# How long runs are kept for a model that no upload names any more, such as one in a merged pull request's schema.
RETENTION = timedelta(days=90)


class Relation(NamedTuple):
    dbt_id: str
    # As database.schema.name.
    table: str
    adapter: str


@transaction.atomic
def store_runs(runs: Iterable[tuple[Relation, ReportedRun]]) -> None:
    """Uploads may repeat, and come in any order."""
    new = {Relation(*map(storable_text, relation)): run for relation, run in runs}
    if not new:
        return
    lock(LOCK)
    now = timezone.now()
    stored = ModelRuns.objects.in_bulk([digest(*relation) for relation in new])
    rows = []
    for relation, run in new.items():
        key = digest(*relation)
        earlier = _decode_runs(stored[key]) if key in stored else []
        latest = _runs_to_keep({*earlier, run})
        rows.append(ModelRuns(key=key, **relation._asdict(), runs=storable(latest), changed_at=now))
    ModelRuns.objects.bulk_create(
        rows, batch_size=500, update_conflicts=True, unique_fields=["key"], update_fields=["runs", "changed_at"]
    )
    ModelRuns.objects.filter(changed_at__lt=now - RETENTION).delete()


def runs_of(assets: Collection[Asset]) -> tuple[ReportedRun, ...]:
    """The runs that wrote each asset's own table. A development run has the same dbt id, and is left out."""
    by_id = defaultdict(list)
    for asset in assets:
        if asset.dbt_id:
            by_id[asset.dbt_id].append(asset)
    runs = []
    for row in ModelRuns.objects.filter(dbt_id__in=list(by_id)):
        tables = [asset.urn for asset in by_id[row.dbt_id] if _is_table_of(row, asset)]
        for run in _decode_runs(row):
            # Tables in two instances or environments can share a name, and nothing says which the run wrote.
            if len(tables) > 1 and run.outcome != "partial":
                run = replace(run, outcome="unknown", catches_up=False)
            runs += [replace(run, asset=urn) for urn in tables]
    return tuple(sorted(runs))


def _is_table_of(row: ModelRuns, asset: Asset) -> bool:
    return is_table(row.table, asset.urns) and not is_on_other_platform(row.adapter, asset.urns)


def _decode_runs(row: ModelRuns) -> list[ReportedRun]:
    return msgspec.convert(row.runs, list[ReportedRun])


def _runs_to_keep(runs: Collection[ReportedRun]) -> list[ReportedRun]:
    """Of consecutive skips only the last is kept, so that a long outage does not push out the last build."""
    ordered = sorted(runs)
    kept = [run for run, following in pairwise(ordered) if not run.outcome == following.outcome == "skipped"]
    return [*kept, ordered[-1]][-MAX_REPORTED_RUNS:]
