"""Successful builds that pipelines report. Each prompts a verification, and a full rebuild can be proof."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q

from approvals import audit
from approvals.actors import Actor
from approvals.canonical import digest, storable_text
from incidents.models import Hold, HoldState
from incidents.models.runs import ReportedBuild
from incidents.recalls.events import BUILD_REPORT
from incidents.recalls.services.lifecycle import queue_rounds_for_assets
from incidents.recalls.services.relations import endings, is_on_other_platform, is_table
from lineage.core.evidence import Evidence
from lineage.core.reproduce import show_dbt_result
from lineage.core.times import format_time, iso, millis
from lineage.core.urns import name_of
from lineage.proof.result import Rebuild

HELD = Hold.objects.filter(state=HoldState.ACTIVE, type__in=("dataset", "dataJob"))
# Stored in place of the materialization.
PARTIAL = "partial"


class Build(NamedTuple):
    dbt_id: str
    # As database.schema.name.
    table: str
    invocation: str
    materialized: str
    started_at: datetime
    ended_at: datetime
    adapter: str
    # It replaced the table with only some of its rows.
    partial: bool


def queue_rounds_for_names(names: Collection[str]) -> None:
    """Queues a round for each recall that holds one of these URNs, dbt ids, tables or jobs.

    Names are matched loosely, since a false match costs only one round.
    """
    if not names:
        return
    wanted = {name.casefold() for name in names}
    # Also `schema.table` for `database.schema.table`, but never the bare table name.
    qualified = {ending for name in wanted for ending in endings(name)[:-1]}

    def is_named(urn: str) -> bool:
        name = name_of(urn)
        return urn.casefold() in wanted or not wanted.isdisjoint(endings(name)) or name.casefold() in qualified

    assets = []
    for asset, urns, dbt_id in HELD.values_list("asset", "urns", "dbt_id"):
        if dbt_id.casefold() in wanted or any(is_named(urn) for urn in urns):
            assets.append(asset)
    queue_rounds_for_assets(assets)


def record_builds(actor: Actor, builds: Sequence[Build], url: str) -> int:
    """Stores the builds of held tables, and returns how many of those are full rebuilds."""
    rows = {}
    for build, asset in _match_to_held_tables(builds):
        key = digest(asset, build.invocation, build.dbt_id)
        rows[key] = ReportedBuild(
            key=key,
            asset=asset,
            dbt_id=storable_text(build.dbt_id),
            invocation=storable_text(build.invocation),
            materialized=PARTIAL if build.partial else build.materialized,
            started_at=build.started_at,
            ended_at=build.ended_at,
            url=storable_text(url),
            sender=actor.name,
        )
    stored = ReportedBuild.objects.in_bulk(rows)
    new = [rows[key] for key in sorted(rows) if key not in stored]
    ReportedBuild.objects.bulk_create(new, ignore_conflicts=True)
    if new:
        # Holds can be released because of this report, so the audit log names its sender.
        after = {"assets": sorted(row.asset for row in new), "invocation": new[0].invocation}
        audit.record(actor, BUILD_REPORT, "builds", after=after)
    return sum(row.materialized != PARTIAL for row in rows.values())


def reported_rebuilds(assets: Collection[str]) -> list[Rebuild]:
    """The builds, full or partial, with which dbt replaced these assets while they were held. Oldest first."""
    # Builds between two recalls are not recorded, so a partial one counts only for the hold that was active then.
    still_held = Exists(HELD.filter(asset=OuterRef("asset"), created_at__lte=OuterRef("ended_at")))
    rows = ReportedBuild.objects.filter(~Q(materialized=PARTIAL) | still_held, asset__in=list(assets))
    return [
        Rebuild(
            asset=row.asset,
            started=millis(row.started_at),
            ended=millis(row.ended_at),
            full=row.materialized != PARTIAL,
            partial=row.materialized == PARTIAL,
            evidence=_evidence_of(row),
        )
        for row in rows.order_by("ended_at", "key")
    ]


def _match_to_held_tables(builds: Sequence[Build]) -> Iterator[tuple[Build, str]]:
    """Each build that wrote a held table, with that table's URN."""
    if not builds:
        return
    holds_by_table = defaultdict(list)
    for asset, urns, dbt_id in HELD.values_list("asset", "urns", "dbt_id"):
        holds_by_table[endings(name_of(asset))[-1]].append((asset, urns, dbt_id))
    for build in builds:
        candidates = holds_by_table.get(endings(build.table)[-1], ())
        assets = {asset for asset, urns, dbt_id in candidates if _is_build_of(build, urns, dbt_id)}
        # Tables in two instances or environments can share a name, and nothing says which the run wrote.
        # A full build then counts for neither, and a partial build counts against both.
        if len(assets) == 1 or build.partial:
            for asset in assets:
                yield build, asset


def _is_build_of(build: Build, urns: Collection[str], dbt_id: str) -> bool:
    # Only a model's id must match. A table may also have the id of another project's source, or of a semantic model.
    is_other_model = dbt_id.startswith("model.") and dbt_id != build.dbt_id
    return not is_other_model and is_table(build.table, urns) and not is_on_other_platform(build.adapter, urns)


def _evidence_of(row: ReportedBuild) -> Evidence:
    how = {"incremental": "with a full refresh", PARTIAL: "from part of its input"}.get(row.materialized, "as a table")
    return Evidence(
        asset=row.asset,
        source="run_results.json",
        field="status",
        observed="success",
        expected="success",
        reproduce=show_dbt_result(row.dbt_id),
        summary=(
            f"dbt began to build {row.dbt_id} {how} at {format_time(millis(row.started_at))}, "
            f"in the invocation {row.invocation} that {row.sender} sent"
        ),
        at=iso(millis(row.ended_at)),
        url=row.url or None,
    )
