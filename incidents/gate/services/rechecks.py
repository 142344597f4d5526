"""Automatic checks: after an upstream schema change or hold, when an exemption ends, and on a schedule."""

from collections.abc import Collection

from django.db.models import CharField, Max, Q, QuerySet
from django.db.models.functions import Cast
from django.utils import timezone

from approvals import audit
from approvals.models import AuditEntry, Work, WorkState
from incidents.gate.services.in_force import WATCHED, lock_gate, stale_models
from incidents.gate.tasks import CHECK_GATE
from incidents.models import Cursor, Hold
from incidents.models.gate import GateCheck, GatedModel
from incidents.models.incidents import incident_id
from incidents.models.jobs import Job
from incidents.notifications.services.dispatch import entries_since
from incidents.policy import Policy
from lineage.core.urns import names

# Limited, so that a hundred models that fall due together do not hold up a diagnosis.
CHECKS_PER_SWEEP = 5
HOLD_EVENTS = Q(action__startswith="hold.") | Q(action__startswith="recall.")


def recheck(models: QuerySet[GatedModel], reason: str) -> None:
    """Starts a check of each of these models that is watched."""
    start_checks(models.exclude(due_at=None), reason)


def start_checks(models: QuerySet[GatedModel], reason: str) -> None:
    """Starts a check of each model, watched or not, unless an automatic check of it is still queued."""
    queued = Work.objects.filter(task=CHECK_GATE.name, state=WorkState.QUEUED).values("key")
    running = GateCheck.objects.filter(state=Job.State.RUNNING).exclude(reason="")
    waiting = running.annotate(work=Cast("pk", CharField())).filter(work__in=queued).values("given")
    for model in models.exclude(urn__in=waiting).order_by("pk").only("urn"):
        check = GateCheck.objects.create(given=model.urn, model=model, asked_by="system", reason=reason)
        CHECK_GATE.enqueue(check.pk)


def recheck_after_schema_changes(datasets: Collection[str], policy: Policy) -> None:
    if not (datasets and policy.gate.follow_events):
        return
    downstream = WATCHED.filter(footprint__overlap=list(datasets)).order_by("pk")
    for pk, footprint in downstream.values_list("pk", "footprint"):
        changed = sorted(set(footprint).intersection(datasets))
        recheck(WATCHED.filter(pk=pk), f"the schema of {names(changed)} changed")


def recheck_after_missed_events(policy: Policy) -> None:
    """Any schema may have changed, so every watched model falls due."""
    if policy.gate.follow_events:
        WATCHED.update(due_at=timezone.now())


def start_due_checks(policy: Policy) -> None:
    if not WATCHED.exists() and not stale_models().exists():
        return
    with audit.atomic():
        lock_gate()
        _recheck_after_hold_changes()
        now = timezone.now()
        due = list(WATCHED.filter(due_at__lte=now).order_by("due_at").values_list("pk", flat=True)[:CHECKS_PER_SWEEP])
        WATCHED.filter(pk__in=due).update(due_at=now + policy.gate.recheck_every)
        recheck(WATCHED.filter(pk__in=due), "it was due")
        _recheck_after_ended_exemptions()


def _recheck_after_ended_exemptions() -> None:
    """This includes unwatched models, since DataHub may be showing them as cleared."""
    running = GateCheck.objects.filter(state=Job.State.RUNNING, model__isnull=False).values("model")
    stale = list(stale_models().exclude(pk__in=running).order_by("-pk").values_list("pk", flat=True)[:CHECKS_PER_SWEEP])
    start_checks(GatedModel.objects.filter(pk__in=stale), "an exemption ended")


def _recheck_after_hold_changes() -> None:
    """It reads the audit log, so that no code that places or releases a hold has to tell the gate."""
    last = AuditEntry.objects.aggregate(last=Max("id"))["last"]
    cursor, _ = Cursor.objects.get_or_create({"value": {"entry": last}}, name="gate-holds")
    if cursor.value["entry"] == last:
        return
    topics = entries_since(cursor.value["entry"]).filter(HOLD_EVENTS, id__lte=last).values_list("topic", flat=True)
    incidents = set(filter(None, map(incident_id, set(topics))))
    cursor.value = {"entry": last}
    cursor.save()
    holds = Hold.objects.filter(recall__incident__in=incidents).values_list("urns", "type", "parents")
    held: set[str] = set()
    for urns, asset_type, parents in holds:
        # A model's footprint lists features, but not the feature tables that store them.
        held.update(parents if asset_type == "mlFeatureTable" else urns)
    if held:
        recheck(WATCHED.filter(footprint__overlap=list(held)), "a recall above it has moved on")
