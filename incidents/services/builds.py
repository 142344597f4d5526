"""What pipelines' successes mean for recalls: a reason to verify, and now and then a rebuild that is proof."""

import json
import shlex
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from approvals import audit
from approvals.actors import Actor
from approvals.canonical import digest, storable_text
from incidents.models import Hold, HoldState
from incidents.models.runs import ReportedBuild
from incidents.services.recalls import follow_holders
from lineage.core.evidence import Evidence
from lineage.core.times import iso, millis, spoken
from lineage.core.urns import name_of
from lineage.proof.result import Rebuild

HELD = Hold.objects.filter(state=HoldState.ACTIVE, type__in=("dataset", "dataJob"))


class Build(NamedTuple):
    dbt_id: str
    # As database.schema.name.
    table: str
    invocation: str
    materialized: str
    started_at: datetime
    ended_at: datetime


def follow_named(names: Collection[str]) -> None:
    """Has the recalls verified that hold any of these URNs, dbt ids, tables or jobs. A near miss costs only a look."""
    if not names:
        return
    wanted = {name.casefold() for name in names}
    endings = {ending for name in wanted for ending in _endings(name)[:-1]}
    follow_holders(
        [
            asset
            for asset, urns, dbt_id in HELD.values_list("asset", "urns", "dbt_id")
            if dbt_id.casefold() in wanted
            or any(wanted.intersection([urn.casefold(), *_endings(name_of(urn))]) for urn in urns)
            or any(name_of(urn).casefold() in endings for urn in urns)
        ]
    )


def record_builds(actor: Actor, builds: Sequence[Build], url: str) -> int:
    """Keeps those that were of a held table, and says how many they are."""
    by_name = defaultdict(list)
    for build in builds:
        by_name[_endings(build.table)[-1]].append(build)
    rows = {}
    for asset, urns, dbt_id in HELD.values_list("asset", "urns", "dbt_id") if builds else ():
        for build in by_name.get(_endings(name_of(asset))[-1], ()):
            if dbt_id in ("", build.dbt_id) and any(_is_table(build.table, name_of(urn)) for urn in urns):
                key = digest(asset, build.invocation, build.dbt_id)
                texts = {name: storable_text(getattr(build, name)) for name in ("dbt_id", "invocation", "materialized")}
                times = {"started_at": build.started_at, "ended_at": build.ended_at}
                rows[key] = ReportedBuild(key, asset, **texts, **times, url=storable_text(url), sender=actor.name)
    known = ReportedBuild.objects.in_bulk(rows)
    new = ReportedBuild.objects.bulk_create((rows[key] for key in sorted({*rows} - {*known})), ignore_conflicts=True)
    if new:
        # Holds can be released on the sender's word, so the log says whose it was.
        after = {"assets": sorted(row.asset for row in new), "invocation": new[0].invocation}
        audit.record(actor, "build.report", "builds", after=after)
    return len(rows)


def reported_rebuilds(assets: Collection[str]) -> list[Rebuild]:
    """The full builds that dbt has reported of these assets while they were held, oldest first."""
    rows = ReportedBuild.objects.filter(asset__in=list(assets)).order_by("ended_at", "key")
    return [
        Rebuild(
            asset=row.asset, started=millis(row.started_at), ended=millis(row.ended_at), full=True, evidence=_cite(row)
        )
        for row in rows
    ]


def _endings(name: str) -> list[str]:
    parts = name.casefold().split(".")
    return [".".join(parts[start:]) for start in range(len(parts))]


def _is_table(built: str, held: str) -> bool:
    """A URN may add an instance, or leave out the database; never the schema, which sets development apart."""
    built, held = built.casefold(), held.casefold()
    return built in _endings(held)[:-1] or held in _endings(built)[:-1] or held == built.replace(".main.", ".")


def _cite(row: ReportedBuild) -> Evidence:
    query = f".metadata.invocation_id, (.results[] | select(.unique_id == {json.dumps(row.dbt_id)}) | .status, .timing)"
    how = "with a full refresh" if row.materialized == "incremental" else "as a table"
    return Evidence(
        asset=row.asset,
        source="run_results.json",
        field="status",
        observed="success",
        expected="success",
        reproduce=f"jq {shlex.quote(query)} run_results.json",
        summary=(
            f"dbt began to build {row.dbt_id} {how} at {spoken(millis(row.started_at))}, "
            f"in the invocation {row.invocation} that {row.sender} sent"
        ),
        at=iso(millis(row.ended_at)),
        url=row.url or None,
    )
