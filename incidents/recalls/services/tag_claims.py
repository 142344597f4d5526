"""Who needs a tag on an asset. Asked just before each write, while the asset is leased."""

from collections.abc import Sequence

from approvals.models import Plan
from approvals.policy import Kind
from incidents.diagnosis.plans import AT_RISK
from incidents.diagnosis.services.publishing import history
from incidents.integrations.datahub.plans.contents import AddTag
from incidents.models import BLOCKING, Hold, Incident
from incidents.models.incidents import ACTIVE, incident_id
from incidents.recalls.plans.tagging import ACTIVE_TAG, CLEARED_TAG


def why_not_add(plan: Plan, assets: Sequence[str], tag: str) -> dict[str, str]:
    if plan.kind == Kind.PUBLISH:
        return {}
    holders = _holders(assets)
    if tag == CLEARED_TAG.tag:
        return {asset: f"Incident {holder} still holds this asset." for asset, holder in holders.items()}
    return {asset: "It is no longer held." for asset in assets if asset not in holders}


def why_keep(plan: Plan, assets: Sequence[str], tag: str) -> dict[str, str]:
    needs = _holders(assets) if tag in (ACTIVE_TAG.tag, AT_RISK.tag) else {}
    others = Incident.objects.filter(state__in=ACTIVE, targets__overlap=assets).exclude(
        pk=incident_id(plan.subject) or 0
    )
    for other in others:
        last = {effect.target: effect for effect in history(other) if effect.content.get("tag") == tag}
        needs |= {asset: other.pk for asset in assets if asset in last and last[asset].type == AddTag.type}
    return {asset: f"Incident {other} still needs the tag on this asset." for asset, other in needs.items()}


def _holders(assets: Sequence[str]) -> dict[str, int]:
    blocking = Hold.objects.filter(state__in=BLOCKING, urns__overlap=assets)
    held = {urn: incident for urns, incident in blocking.values_list("urns", "recall__incident") for urn in urns}
    return {asset: held[asset] for asset in assets if asset in held}
