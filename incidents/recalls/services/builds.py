"""What pipelines' successes mean for recalls: a reason to verify, and now and then a rebuild that is proof."""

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
from incidents.recalls.services.lifecycle import follow_holders
from incidents.recalls.services.relations import endings, is_on_other_platform, is_table
from lineage.core.evidence import Evidence
from lineage.core.reproduce import show_dbt_result
from lineage.core.times import iso, millis, spoken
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


def follow_named(names: Collection[str]) -> None:
    """Has the recalls verified that hold any of these URNs, dbt ids, tables or jobs. A near miss costs only a look."""
    if not names:
        return
    wanted = {name.casefold() for name in names}
    shortened = {ending for name in wanted for ending in endings(name)[:-1]}
    follow_holders(
        [
            asset
            for asset, urns, dbt_id in HELD.values_list("asset", "urns", "dbt_id")
            if dbt_id.casefold() in wanted
            or any(wanted.intersection([urn.casefold(), *endings(name_of(urn))]) for urn in urns)
            or any(name_of(urn).casefold() in shortened for urn in urns)
        ]
    )


def record_builds(actor: Actor, builds: Sequence[Build], url: str) -> int:
    """Keeps those that were of a held table, and says how many of them are full rebuilds."""
    rows = {}
    for build, asset in _of_held_tables(builds):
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
    known = ReportedBuild.objects.in_bulk(rows)
    new = ReportedBuild.objects.bulk_create((rows[key] for key in sorted({*rows} - {*known})), ignore_conflicts=True)
    if new:
        # Holds can be released on the sender's word, so the log says whose it was.
        after = {"assets": sorted(row.asset for row in new), "invocation": new[0].invocation}
        audit.record(actor, BUILD_REPORT, "builds", after=after)
    return sum(row.materialized != PARTIAL for row in rows.values())


def reported_rebuilds(assets: Collection[str]) -> list[Rebuild]:
    """The builds, full or partial, with which dbt replaced these assets while they were held. Oldest first."""
    # Builds between two recalls are not recorded, so a partial one counts only during the hold that it fell in.
    still_held = Exists(HELD.filter(asset=OuterRef("asset"), created_at__lte=OuterRef("ended_at")))
    rows = ReportedBuild.objects.filter(~Q(materialized=PARTIAL) | still_held, asset__in=list(assets))
    return [
        Rebuild(
            asset=row.asset,
            started=millis(row.started_at),
            ended=millis(row.ended_at),
            full=row.materialized != PARTIAL,
            partial=row.materialized == PARTIAL,
            evidence=_cite(row),
        )
        for row in rows.order_by("ended_at", "key")
    ]


def _of_held_tables(builds: Sequence[Build]) -> Iterator[tuple[Build, str]]:
    if not builds:
        return
    by_name = defaultdict(list)
    for asset, urns, dbt_id in HELD.values_list("asset", "urns", "dbt_id"):
        by_name[endings(name_of(asset))[-1]].append((asset, urns, dbt_id))
    for build in builds:
        assets = {
            asset
            for asset, urns, dbt_id in by_name.get(endings(build.table)[-1], ())
            if _may_be_model(dbt_id, build)
            and is_table(build.table, urns)
            and not is_on_other_platform(build.adapter, urns)
        }
        # Namesakes in two instances or environments: the run wrote one, and nothing says which.
        if len(assets) == 1 or build.partial:
            yield from ((build, asset) for asset in assets)


def _may_be_model(dbt_id: str, build: Build) -> bool:
    """A table also goes by the id of another project's source, or of a semantic model with its name."""
    return dbt_id == build.dbt_id or not dbt_id.startswith("model.")


def _cite(row: ReportedBuild) -> Evidence:
    how = {"incremental": "with a full refresh", PARTIAL: "from part of its input"}.get(row.materialized, "as a table")
    return Evidence(
        asset=row.asset,
        source="run_results.json",
        field="status",
        observed="success",
        expected="success",
        reproduce=show_dbt_result(row.dbt_id),
        summary=(
            f"dbt began to build {row.dbt_id} {how} at {spoken(millis(row.started_at))}, "
            f"in the invocation {row.invocation} that {row.sender} sent"
        ),
        at=iso(millis(row.ended_at)),
        url=row.url or None,
    )
