"""Noticing that DataHub no longer shows what we wrote, as when ingestion replaces an asset's tags."""

from django.utils import timezone

from approvals import audit
from approvals.actors import Actor
from approvals.leases import Lease
from approvals.models import Effect, EffectState, Plan, PlanState
from approvals.policy import Kind
from incidents.core.services.incidents import locked
from incidents.core.services.policy import current_policy
from incidents.diagnosis.plans import standing
from incidents.diagnosis.services.publishing import history, propose_publication
from incidents.integrations.datahub.plans.contents import AddTag, SaveDocument
from incidents.integrations.datahub.plans.read_back import lost
from incidents.models import BLOCKING, Incident, RecallState, State
from incidents.recalls.events import DRIFT_FOUND, DRIFT_GONE
from incidents.recalls.plans.tagging import CLEARED_TAG
from incidents.recalls.services.tagging import propose_tagging
from lineage.core.times import iso, millis
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.settings import CatalogSettings

SYSTEM = Actor.system()


def reconcile(lease: Lease) -> None:
    """Proposes a repair when the drift changes, so a rejected one stays rejected. It writes nothing."""
    policy = current_policy()
    marks = _marks(Incident.objects.get(pk=int(lease.key)))
    missing = set()
    if marks:
        with Catalog(CatalogSettings.for_reading(), policy.limits) as catalog:
            missing = {effect.pk for effect in lost(catalog, marks)}
    with lease.finish():
        incident = locked(int(lease.key))
        # A plan of ours may have changed them meanwhile, or be doing so now.
        busy = Plan.objects.filter(topic=incident.key, state=PlanState.RUNNING).exclude(kind=Kind.RECOVER).exists()
        if busy or incident.state in (State.OPEN, State.DIAGNOSING):
            return
        marks = _marks(incident)
        earlier = {one["effect"]: one for one in incident.drift}
        drift = [earlier.get(effect.pk) or _drift(effect) for effect in marks if effect.pk in missing]
        changed = {one["subject"] for one in (*drift, *incident.drift) if (one in drift) != (one["effect"] in earlier)}
        incident.drift = drift
        incident.reconcile_at = timezone.now() + policy.recovery.reconcile_every if marks else None
        incident.save(update_fields=["drift", "reconcile_at"])
        if changed:
            after = {"assets": list(dict.fromkeys(one["target"] for one in drift))}
            audit.record(SYSTEM, DRIFT_FOUND if drift else DRIFT_GONE, incident.key, after=after)
        if incident.key in changed and incident.is_active:
            propose_publication(SYSTEM, incident)
        if changed - {incident.key}:
            propose_tagging(incident.recall, list(incident.recall.holds.order_by("pk")), policy)


def _drift(effect: Effect) -> dict[str, object]:
    return {
        "effect": effect.pk,
        "subject": effect.plan.subject,
        "type": effect.type,
        "target": effect.target,
        "name": effect.content.get("name") or effect.content["title"],
        "since": iso(millis(timezone.now())),
    }


def _marks(incident: Incident) -> list[Effect]:
    """The applied effects that should still show."""
    marks = standing(incident, history(incident))
    if not hasattr(incident, "recall") or incident.recall.state == RecallState.WITHDRAWN:
        return marks
    held = incident.recall.holds.filter(state__in=BLOCKING)
    subjects = [incident.subject(kind) for kind in (Kind.CONTAIN, Kind.CLOSE)]
    sent = Effect.objects.filter(plan__subject__in=subjects, attempts__gt=0).select_related("plan")
    tags = sent.filter(type=AddTag.type, fallback=False, target__in=held.values("asset"))
    tags = tags.exclude(content__tag=CLEARED_TAG.tag)
    # By when their plans ended: a contain plan that waited can overwrite the document of a later close.
    document = sent.filter(type=SaveDocument.type).order_by("plan__changed_at").last() if held.exists() else None
    latest = [*{(one.target, one.content["tag"]): one for one in tags}.values(), *filter(None, [document])]
    return [*marks, *(effect for effect in latest if effect.state == EffectState.APPLIED)]
