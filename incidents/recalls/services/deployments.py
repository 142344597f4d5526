"""Reports from serving systems about which model version a deployment serves."""

from django.db.models import QuerySet

from approvals import audit
from approvals.access import require
from approvals.actors import Actor
from approvals.canonical import storable_text
from approvals.errors import Invalid
from approvals.locks import lock
from approvals.roles import Role
from incidents.core.services.incidents import lock_incident
from incidents.models import DeploymentReport, Hold, HoldState, RecallState
from incidents.models.incidents import KEY_PREFIX
from incidents.policy import load_policy
from incidents.recalls.events import DEPLOYMENT_REPORT
from incidents.recalls.services.hold_changes import hold_again
from incidents.recalls.services.ml_facts import DEPLOYMENT, MODEL
from incidents.recalls.tasks import FOLLOW_RECALL
from lineage.core.errors import AssetAmbiguous
from lineage.core.registry import reported_version, split_version
from lineage.core.urns import encode_name, name_of, parse_urn

SUBJECT = "deployments"
EXAMPLE_URN = "urn:li:mlModelDeployment:(urn:li:dataPlatform:sagemaker,name,PROD)"


@audit.atomic()
def receive_report(actor: Actor, deployment: str, model: str) -> DeploymentReport:
    """Stores the report, and queues a round for each recall that holds the deployment.

    A heartbeat that repeats the latest report returns that report, unless a hold was placed since.
    """
    require(actor, Role.RESPONDER, DEPLOYMENT_REPORT, SUBJECT)
    deployment = storable_text(deployment.strip())
    model = storable_text(model.strip())
    lock(f"deployment:{name_of(_resolve_deployment(deployment))}")
    _hold_again_if_serving_recalled_version(deployment, model)
    deployment = _resolve_deployment(deployment)
    holds = list(Hold.objects.filter(state=HoldState.ACTIVE, urns__contains=[deployment]).select_related("recall"))
    last = reports_of(deployment).order_by("pk").last()
    if last:
        is_repeat = (last.deployment, last.model, last.sender) == (deployment, model, actor.name)
        if is_repeat and all(hold.created_at <= last.received_at for hold in holds):
            return last
    report = DeploymentReport.objects.create(deployment=deployment, model=model, sender=actor.name)
    incidents = sorted({hold.recall.incident_id for hold in holds})
    topics = [f"{KEY_PREFIX}{incident}" for incident in incidents]
    for topic in topics or [SUBJECT]:
        after = {"deployment": deployment, "model": model}
        audit.record(actor, DEPLOYMENT_REPORT, f"report:{report.pk}", topic=topic, after=after)
    for incident in incidents:
        FOLLOW_RECALL.enqueue(incident)
    return report


def _hold_again_if_serving_recalled_version(deployment: str, model: str) -> None:
    cleared = Hold.objects.filter(state=HoldState.CLEARED, type=DEPLOYMENT).exclude(recall__state=RecallState.WITHDRAWN)
    urns = [deployment, *_find_deployment_urns(deployment, cleared)]
    for hold in cleared.filter(urns__overlap=urns).select_related("recall").order_by("recall__incident"):
        separator = load_policy().recovery.registry.separator
        for parent in hold.recall.holds.filter(asset__in=hold.parents, type=MODEL):
            name, number = split_version(name_of(parent.asset), separator) or ("", None)
            # A version that was proven clean may be served.
            if not number or parent.state == HoldState.CLEARED:
                continue
            if reported_version(model, parent.asset, name, separator) == number:
                recall = lock_incident(hold.recall.incident_id).recall
                still_cleared = list(recall.holds.filter(pk=hold.pk, state=HoldState.CLEARED))
                reason = f"It has reported that it serves the recalled {name_of(parent.asset)} again."
                hold_again(recall, still_cleared, reason)


def reports_of(deployment: str) -> QuerySet[DeploymentReport]:
    """Given a URN or a name, it returns the reports that were stored under either."""
    if deployment.startswith("urn:"):
        return DeploymentReport.objects.filter(deployment__in=[deployment, name_of(deployment)])
    held = _find_deployment_urns(deployment, Hold.objects.all())
    return DeploymentReport.objects.filter(deployment__in=[deployment, *held])


def _resolve_deployment(given: str) -> str:
    """Its URN, if a held deployment has this name. Otherwise the name as it was given."""
    if given.startswith("urn:"):
        urn = parse_urn(given)
        if urn is None or urn.type != DEPLOYMENT or len(urn.parts) != 3:
            raise Invalid(f"deployment: Must be a deployment's name, or its URN, such as {EXAMPLE_URN}.")
        return given
    held = _find_deployment_urns(given, Hold.objects.filter(state=HoldState.ACTIVE))
    if len(held) > 1:
        raise AssetAmbiguous(f"{len(held)} held deployments are called {given}. Send one's URN.", held)
    return held[0] if held else given


def _find_deployment_urns(name: str, holds: QuerySet[Hold]) -> list[str]:
    """Those with exactly this name, or else those with this name in any case."""
    candidates = holds.filter(type=DEPLOYMENT, asset__icontains=f",{encode_name(name)},").values_list(
        "asset", flat=True
    )
    urns = sorted({urn for urn in candidates if name_of(urn).casefold() == name.casefold()})
    return [urn for urn in urns if name_of(urn) == name] or urns
