"""From stored alerts to incidents, a batch at a time: one reading of the catalog traces them all to their causes."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from django.db.models import Max, Q
from django.utils import timezone
from msgspec import Struct
from msgspec.structs import replace

from approvals import audit
from approvals.actors import Actor
from approvals.leases import Lease
from approvals.work import DATABASE_FAULTS, NotYet, describe
from incidents.alerts.events import ALERT_INBOX
from incidents.alerts.services.asset_matching import Naming, namings, resolve_all
from incidents.alerts.services.deduplication import TRUSTED, diagnose_again, ignore_alert, sort_out, store
from incidents.alerts.services.evidence import as_reports
from incidents.alerts.services.grouping import covering, lock_grouping, merge_into, with_causes
from incidents.alerts.services.outages import begin_outage
from incidents.alerts.services.storms import MINUTE, STORM
from incidents.alerts.tasks import ANNOUNCE_INBOX, TRIAGE
from incidents.core.services.incidents import locked, move, open_incident
from incidents.core.services.policy import current_policy
from incidents.diagnosis.services.diagnosing import fail_diagnosis
from incidents.diagnosis.services.memory import remembering
from incidents.diagnosis.tasks import DIAGNOSE
from incidents.models import Alert, Incident, State, StoredSnapshot
from incidents.models.incidents import ACTIVE, WAITING
from incidents.policy import Policy
from incidents.recalls.services.relations import is_in_other_schema
from lineage.core.errors import CatalogForbidden, CatalogUnavailable, LineageError
from lineage.core.snapshot import Snapshot
from lineage.core.times import now
from lineage.core.urns import name_of
from lineage.diagnosis.engine import diagnose
from lineage.gateways.datahub.reader import Upstreams
from lineage.gateways.datahub.resolve import resolution

log = logging.getLogger(__name__)

SYSTEM = Actor.system()
NEW = Alert.objects.filter(state=Alert.State.NEW)
# At reading the catalog, before that is called an outage.
ATTEMPTS = 5
MOST_ALERTS = 10_000
MOST_SUBJECTS = 1000
# In a storm, a reading of the catalog waits for a lull, up to this long.
LULL = timedelta(seconds=2)
LONGEST_GATHERING = timedelta(seconds=30)


class Traced(Struct, frozen=True):
    """The alerts on one asset and column."""

    alerts: list[Alert]
    asset: str
    causes: list[str]
    snapshot: Snapshot


class DevelopmentRun(LineageError):
    """A dbt alert's id is known, but the run was on another table than the catalog has for it."""


def triage(lease: Lease) -> None:
    """Raises CatalogUnavailable, which is worth another try."""
    if _is_gathering():
        raise NotYet("Alerts are still pouring in.")
    policy = current_policy()
    with lease.commit():
        lock_grouping()
        batch = namings(list(NEW.select_related("incident").order_by("pk")[:MOST_ALERTS]), policy.routing.rules)
        untraced = sort_out(batch)
        opened = Incident.objects.filter(pk__in={alert.incident_id for alert in untraced}, provisional=True)
        for incident in opened.filter(state__in=(State.OPEN, State.FAILED)).select_for_update(no_key=True):
            move(SYSTEM, incident, incident.begin)
    try:
        traced, unknown = _trace(policy, {alert: batch[alert] for alert in untraced}) if untraced else ([], {})
    except (CatalogUnavailable, CatalogForbidden) as error:
        opened.filter(state=State.DIAGNOSING).update(error_code=error.code, error=str(error))
        if isinstance(error, CatalogUnavailable) and lease.work.attempts < ATTEMPTS:
            raise
        with lease.finish():
            give_up(lease.key, str(error))
            begin_outage(str(error))
        return
    except DATABASE_FAULTS:
        raise
    except Exception as error:
        # Whatever is wrong with one batch must not hold up every later alert.
        log.exception("Alerts could not be traced.")
        traced = []
        unknown = dict.fromkeys(untraced, LineageError(f"It could not be traced. {describe(error)}"))
    with lease.finish():
        lock_grouping()
        _group(traced)
        _ignore_all({alert: error for alert, error in unknown.items() if isinstance(error, DevelopmentRun)})
        _keep_in_inbox({alert: error for alert, error in unknown.items() if not isinstance(error, DevelopmentRun)})
        if (traced or unknown or len(batch) == MOST_ALERTS) and NEW.exists():
            TRIAGE.enqueue(lease.key)


def give_up(key: str, reason: str) -> None:
    """The alerts stay new, and the sweep asks again."""
    lock_grouping()
    waiting = Incident.objects.filter(provisional=True, state__in=WAITING).order_by("pk")
    for incident_id in waiting.values_list("pk", flat=True):
        fail_diagnosis(str(incident_id), reason)


def _is_gathering() -> bool:
    """A reading costs much the same for one asset as for a hundred."""
    present = timezone.now()
    times = list(
        Alert.objects.order_by("-pk").values_list("received_at", flat=True)[: STORM * LONGEST_GATHERING.seconds]
    )
    pause = timedelta(seconds=sum(at > present - MINUTE for at in times) // STORM)
    last: datetime | None = Alert.objects.aggregate(at=Max("traced_at"))["at"]
    return last is not None and present < last + pause and present < times[0] + LULL


def _trace(policy: Policy, alerts: Mapping[Alert, Naming]) -> tuple[list[Traced], dict[Alert, LineageError]]:
    wanted = list(dict.fromkeys(naming.names for naming in alerts.values()))[:MOST_SUBJECTS]
    unknown: dict[Alert, LineageError] = {}
    subjects: dict[tuple[str, str], list[Alert]] = defaultdict(list)
    with remembering(policy) as reader:
        resolved = resolve_all(reader.catalog, wanted)
        urns = list(dict.fromkeys(urn for urn in resolved.values() if isinstance(urn, str)))
        read = Upstreams(reader.catalog, urns, at=now(), policy=policy.signals, related=True) if urns else None
        for alert, naming in alerts.items():
            if isinstance(found := resolved.get(naming.names), LineageError):
                unknown[alert] = found
            elif found and read and is_in_other_schema(naming.relation, read.assets[found].urns):
                table = name_of(read.assets[found].urn)
                unknown[alert] = DevelopmentRun(f"It is from a development run: on {naming.relation}, not on {table}.")
            elif found and read:
                alert.urn = read.assets[found].urn
                subjects[alert.urn, alert.column.casefold()].append(alert)
        reports = as_reports((alert, urn) for (urn, _), same in subjects.items() for alert in same if not alert.ended)
        traced = []
        for (urn, column), same in subjects.items():
            try:
                assert read is not None
                own = {str(alert.pk) for alert in same}
                told = [one for one in reports if one.asset != urn or one.reference in own]
                complaint = next((alert.complaint for alert in reversed(same) if alert.complaint), None)
                snapshot = replace(reader.complete(read.snapshot(urn), told), complaint=complaint)
                snapshot = reader.examine(snapshot, column)
            except CatalogUnavailable:
                raise
            except LineageError as error:
                unknown |= dict.fromkeys(same, error)
                continue
            causes = [cause.asset for cause in diagnose(snapshot, policy.diagnosis, column).causes]
            traced.append(Traced(same, urn, causes, snapshot))
    return traced, unknown


def _group(traced: Sequence[Traced]) -> None:
    causes = {cause for one in traced for cause in one.causes}
    assets = {one.asset for one in traced}
    known = Incident.objects.filter(Q(causes__overlap=sorted(causes)) | Q(asset__in=assets), provisional=False)
    active = list(known.filter(state__in=ACTIVE).select_for_update(no_key=True).order_by("pk"))
    active += with_causes(causes).filter(state=State.MERGED).select_related("merged_into")
    earliest = min((alert.at for one in traced for alert in one.alerts if alert.at), default=None)
    over = list(known.filter(state=State.RESOLVED, resolved_at__gte=earliest).order_by("-pk")) if earliest else []
    outdated = set()
    present = timezone.now()
    # One cause each first, so that an alert with several finds their incidents; and of those, the one that has waited.
    for one in sorted(traced, key=lambda one: (len(one.causes) != 1, not _provisional(one.alerts), one.alerts[0].pk)):
        incident = _home(one, active) or _home(one, [each for each in over if _happened_before(one, each)])
        if incident is None:
            active.append(incident := _open(one))
        elif incident.is_active and not incident.handover and incident.asset == one.asset:
            fresh = incident.state == State.DIAGNOSED and incident.changed_at > present - TRUSTED
            outdated.update([] if fresh and incident.causes == one.causes else [incident.pk])
        for other in _provisional(one.alerts):
            if other.pk != incident.pk:
                merge_into(SYSTEM, other, incident, "They have the same cause.")
        for alert in one.alerts:
            alert.incident = incident
            alert.state = Alert.State.GROUPED
            alert.problem = ""
            alert.candidates = []
        for alert in {(alert.about, alert.column, alert.kind): alert for alert in one.alerts}.values():
            alert.traced_at = present
    store([alert for one in traced for alert in one.alerts])
    diagnose_again(outdated)


def _home(traced: Traced, incidents: Sequence[Incident]) -> Incident | None:
    """By cause; else by asset, unless a new cause sets it apart."""
    column = traced.alerts[0].column.casefold()
    same = (one for one in incidents if (one.asset, one.column.casefold()) == (traced.asset, column))
    unsettled = (
        one for one in same if one.state != State.MERGED and (not one.causes or set(traced.causes) <= set(one.causes))
    )
    if not traced.causes and traced.snapshot.complaint:
        # Diagnosed again for a complaint about other days, an incident would lose the cause that it has.
        unsettled = (one for one in unsettled if not one.causes)
    return covering(traced.causes, incidents) or next(unsettled, None)


def _happened_before(traced: Traced, incident: Incident) -> bool:
    """An alert that arrives late, about what has been resolved since, opens nothing."""
    if not set(traced.causes) <= {*incident.causes, *incident.reached}:
        return False
    return all(alert.at and incident.resolved_at and alert.at < incident.resolved_at for alert in traced.alerts)


def _provisional(alerts: Iterable[Alert]) -> list[Incident]:
    ids = {alert.incident_id for alert in alerts if alert.incident and alert.incident.provisional}
    return [one for one in map(locked, sorted(filter(None, ids))) if one.provisional and one.is_active]


def _open(traced: Traced) -> Incident:
    first = traced.alerts[0]
    incident = next(iter(_provisional(traced.alerts)), None)
    if incident is None:
        incident = open_incident(
            SYSTEM, given=traced.asset, column=first.column, title=first.title, automatic=True, provisional=True
        )
        incident.opened_by = first.sender
    if incident.given != traced.asset:
        folded = incident.given not in traced.asset and incident.given.casefold() in traced.asset.casefold()
        incident.resolved_as = resolution(incident.given, traced.asset, folded=folded)
    incident.asset = traced.asset
    incident.column = first.column
    incident.causes = traced.causes
    incident.provisional, incident.handover = False, traced.snapshot.digest()
    incident.save()
    StoredSnapshot.objects.bulk_create(
        [StoredSnapshot(incident.handover, traced.snapshot.compress())], ignore_conflicts=True
    )
    DIAGNOSE.enqueue(incident.pk)
    return incident


def _ignore_all(reasons: Mapping[Alert, LineageError]) -> None:
    for alert, reason in reasons.items():
        ignore_alert(alert, str(reason))
    store(list(reasons))


def _keep_in_inbox(unknown: Mapping[Alert, LineageError]) -> None:
    for alert, error in unknown.items():
        alert.state, alert.problem, alert.traced_at = Alert.State.INBOX, str(error), timezone.now()
        alert.candidates = list(getattr(error, "candidates", ()))[:50]
        for incident in _provisional([alert]):
            fail_diagnosis(str(incident.pk), str(error), error.code)
    store(list(unknown))
    for alert in {alert.about: alert for alert in unknown}.values():
        audit.record(SYSTEM, ALERT_INBOX, alert.key, after={"reason": alert.problem})
    if unknown:
        ANNOUNCE_INBOX.enqueue("inbox")
