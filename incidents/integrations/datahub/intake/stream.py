"""From DataHub's event stream to alerts. The offset is stored with them, so that none is lost or made twice."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from django.utils import timezone
from msgspec.structs import replace

from approvals import audit
from approvals.actors import Actor
from approvals.canonical import digest, storable_text
from approvals.leases import Lease
from approvals.work import describe
from incidents.alerts.intake.pipeline_reports import link, no_later
from incidents.alerts.services.polling import STREAM, is_followed
from incidents.alerts.services.receiving import note_good_results, receive_alerts
from incidents.alerts.source import Incoming
from incidents.core.services.policy import current_policy
from incidents.gate.services.following import follow_schemas
from incidents.integrations.datahub.events import STREAM_RESUME, STREAM_STALL
from incidents.integrations.datahub.intake.development import development_runs
from incidents.integrations.datahub.source import DATAHUB
from incidents.models import Cursor
from incidents.policy import Policy
from incidents.recalls.services.lifecycle import follow_holders
from lineage.core.errors import CatalogUnavailable, LineageError
from lineage.core.kinds import Kind
from lineage.core.times import moment, now
from lineage.core.urns import name_of, platform_of
from lineage.gateways.datahub import events
from lineage.gateways.datahub.assertions import read_definitions
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.entities import read_entities
from lineage.gateways.datahub.events import AssertionRan, ColumnChanged
from lineage.gateways.datahub.schemas import read_schemas
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.signals.schema import breaks, comparable

log = logging.getLogger(__name__)

SENDER = replace(Actor.system(), name=DATAHUB.name)
# Then other work has its turn.
MOST_PAGES = 20
# A change of more columns than this is one alert about the table.
MOST_COLUMNS = 10


def poll(lease: Lease) -> None:
    policy = current_policy()
    try:
        with Catalog(CatalogSettings.for_reading(), policy.limits) as catalog:
            for _ in range(MOST_PAGES if is_followed(policy) else 0):
                if not _take_page(lease, catalog, policy):
                    break
    except LineageError as error:
        # No retry of its own: the next poll starts from the same offset.
        with lease.finish():
            lost = {"offset": None} if isinstance(error, events.OffsetRefused) else {}
            _note(describe(error), refused=not (lost or isinstance(error, CatalogUnavailable)), **lost)


def give_up(key: str, reason: str) -> None:
    _note(reason, refused=True)


def _take_page(lease: Lease, catalog: Catalog, policy: Policy) -> bool:
    stream = policy.routing.sources.datahub
    stored = _stored()
    server = digest(catalog.settings.shown_url)
    # Another server's offsets mean nothing here.
    page = events.poll(catalog, stored.get("offset") if stored.get("server") == server else None)
    if page.unreadable:
        log.warning("%s of DataHub's events could not be read, and were skipped.", page.unreadable)
    runs = events.dated(catalog, page.runs if stream.enabled and stream.assertions else [])
    development = development_runs({storable_text(run.run_id) for run in runs})
    runs = [run for run in runs if run.run_id not in development]
    changes = page.changes if stream.enabled and stream.schema_changes else []
    alerts = [*_failures(catalog, runs), *_breaks(catalog, changes)]
    passed = sorted((run for run in runs if run.passed), key=lambda run: run.at)
    with lease.commit(progress=True):
        receive_alerts(SENDER, DATAHUB.name, alerts)
        note_good_results(
            SENDER, DATAHUB.name, {_series(run): no_later(moment(run.at), timezone.now()) for run in passed}
        )
        follow_holders({run.asset for run in page.runs if run.passed})
        follow_schemas(page.reshaped, policy)
        _note("", refused=False, server=server, offset=page.offset)
    return page.is_full


def _stored() -> dict[str, str]:
    return Cursor.objects.filter(name=STREAM).values_list("value", flat=True).first() or {}


def _note(error: str, **facts: object) -> None:
    """The log gets one entry when the stream stops, and one when it goes on."""
    before = _stored()
    Cursor.objects.update_or_create(name=STREAM, defaults={"value": {**before, **facts, "error": error}})
    if bool(error) != bool(before.get("error")):
        audit.record(SENDER, STREAM_STALL if error else STREAM_RESUME, "stream", after={"reason": error})


def _series(run: AssertionRan) -> str:
    return f"{run.assertion} {run.asset}"


def _failures(catalog: Catalog, runs: Sequence[AssertionRan]) -> Iterator[Incoming]:
    failed = [run for run in runs if not run.passed]
    definitions = read_definitions(catalog, {run.assertion for run in failed})
    for run in failed:
        known = definitions[run.assertion]
        yield Incoming(
            asset=run.asset,
            column=known.column or "",
            kind=known.tests.value,
            at=moment(run.at),
            title=f"Assertion {known.name} failed on {name_of(run.asset)}",
            url=link(run.url),
            id=f"{run.assertion}:{digest(run.asset, run.run_id, str(run.at))[:32]}",
            labels={"assertion": run.assertion, "run": run.run_id},
            series=_series(run),
        )


def _breaks(catalog: Catalog, changes: Sequence[ColumnChanged]) -> Iterator[Incoming]:
    together: dict[tuple[str, int], list[ColumnChanged]] = defaultdict(list)
    for change in _breaking(catalog, changes) if changes else ():
        together[change.asset, change.at].append(change)
    for (asset, at), same in together.items():
        told = {one.column: f"The column {one.column} of {name_of(asset)} {one.what}" for one in same}
        if len(told) > MOST_COLUMNS:
            told = {"": f"{len(told):,} columns of {name_of(asset)} were dropped, renamed or narrowed"}
        for column, title in told.items():
            identity = f"schema:{digest(asset, column, str(at))}"
            kind = Kind.SCHEMA_CHANGE.value
            yield Incoming(asset=asset, column=column, kind=kind, at=moment(at), title=title[:1000], id=identity)


def _breaking(catalog: Catalog, changes: Sequence[ColumnChanged]) -> Iterator[ColumnChanged]:
    """An event names no types, and calls a safe widening a change. The schema's versions tell them apart."""
    entities = read_entities(catalog, {change.asset for change in changes})
    histories, gaps = read_schemas(catalog, list(entities.values()), since=min(change.at for change in changes))
    unknown = {gap.asset for gap in gaps} | {urn for urn, one in entities.items() if one.presence == "restricted"}
    broken = {
        (urn, column.name): what
        for urn, versions in histories.items()
        for before, after in pairwise(comparable(versions, now()))
        for column, what, _ in breaks(before, after, platform_of(urn))
    }
    for change in changes:
        entity = entities[change.asset]
        types = {column.name: column.type for column in entity.schema.columns} if entity.schema else {}
        # Without its catalog file, dbt lists only the documented columns, and no types.
        gone = change.column not in types and any(types.values())
        what = broken.get((change.asset, change.column))
        if entity.presence in ("present", "restricted") and (what or gone or change.asset in unknown):
            yield replace(change, what=what or change.what)
