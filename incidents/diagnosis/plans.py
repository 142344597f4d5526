"""The `publish` plan of an incident: the difference between what DataHub should show and what we have written."""

from collections.abc import Iterator, Sequence

from django.conf import settings

from approvals.canonical import digest
from approvals.models import Effect, EffectState
from approvals.plans import Change, Proposal
from approvals.policy import Kind as ApprovalKind
from incidents.integrations.datahub.plans.contents import (
    AddTag,
    RaiseIncident,
    RemoveTag,
    ResolveIncident,
    SaveDocument,
)
from incidents.models import BLOCKING, Hold, Incident
from lineage.core.kinds import Kind
from lineage.core.urns import OURS, entity_type, names
from lineage.diagnosis.result import Cause, Diagnosis
from lineage.impact.result import Consumer
from lineage.reports.explanation import fault_in
from lineage.reports.markdown import cause_brief, cause_document

TAG = AddTag(
    tag=f"urn:li:tag:{OURS}root-cause",
    name="Root cause",
    description="Headwater traced an open data incident to this asset. The asset's Incidents tab has the details.",
)
AT_RISK = AddTag(
    tag=f"urn:li:tag:{OURS}at-risk",
    name="AT_RISK",
    description="This ML asset is made from data that has an open incident in Headwater.",
)
# Where DataHub's MCP server files every document.
FOLDER = "urn:li:document:__system_shared_documents"
FOLDER_TITLE = "Shared"
# DataHub 1.6 takes incidents on no other type of asset.
INCIDENT_TARGETS = ("dataset", "dataJob", "chart", "dashboard")
# Any other kind is OPERATIONAL. DataHub's type SQL is for a failed SQL assertion, not for a change of SQL.
INCIDENT_TYPES = {
    Kind.FRESHNESS: "FRESHNESS",
    Kind.VOLUME: "VOLUME",
    Kind.NULL_RATE: "FIELD",
    Kind.DISTRIBUTION: "FIELD",
    Kind.SCHEMA_CHANGE: "DATA_SCHEMA",
    Kind.DUPLICATES: "VOLUME",
    Kind.MISSING_ROWS: "VOLUME",
    Kind.NEW_VALUE: "FIELD",
    Kind.JOIN_MISMATCH: "FIELD",
    Kind.TIME_SHIFT: "FIELD",
    Kind.NOT_REBUILT: "FRESHNESS",
}
UNDOES = {RemoveTag.type: AddTag.type, ResolveIncident.type: RaiseIncident.type}

Mark = tuple[str, str, str | None]


def fingerprint(incident: Incident) -> str:
    """Changes when a plan made earlier would no longer say what we believe."""
    if not incident.is_active:
        return f"resolved:{incident.round}"
    causes = incident.diagnosis.value.causes if incident.diagnosis else ()
    models = [model.asset for model in _models_at_risk(incident)]
    return f"causes:{digest(*sorted([*map(_finding, causes), *models]))}"


def publication(incident: Incident, written: Sequence[Effect]) -> Proposal:
    """`written` is all that the incident's plans may have written or have skipped, oldest first.

    A diagnosis that finds no cause changes nothing: whether the incident is over is for a person to say.
    """
    last = _last(written)
    wanted = _wanted(incident)
    resolved = not incident.is_active
    diagnosis = incident.diagnosis.value if incident.diagnosis and not resolved else None
    causes, models = (diagnosis.causes, _models_at_risk(incident)) if diagnosis else ((), [])
    lost = {one["effect"] for one in incident.drift}
    changes = [
        change for mark, change in wanted.items() if not _stands(last.get(mark), change) or last[mark].pk in lost
    ]
    unwanted = [effect for mark, effect in last.items() if mark not in wanted and (resolved or causes)]
    message = (
        (incident.resolution or "Resolved in Headwater.") if resolved else "A later diagnosis found another cause."
    )
    changes += filter(None, (_undo(effect, message) for effect in unwanted))
    targets = list(dict.fromkeys(change.target for change in changes))
    if resolved:
        title = f"Mark {names(targets)} as resolved in DataHub"
        summary = "Removes our tags and resolves the DataHub incident."
    else:
        title = f"Publish the diagnosis on {names(targets)}"
        summary = diagnosis.summary if diagnosis else ""
    marked: list[Cause | Consumer] = [*causes, *models]
    domains = {domain for one in marked for domain in one.domains or [""]}
    domains.update(domain for effect in unwanted for domain in effect.plan.domains)
    return Proposal(
        kind=ApprovalKind.PUBLISH,
        subject=incident.key,
        fingerprint=fingerprint(incident),
        title=title,
        summary=summary,
        effects=tuple(changes),
        # Whoever resolves an incident proposes its undo, and is that plan's only requester.
        requesters=frozenset(() if resolved else incident.requesters),
        domains=frozenset(domains),
    )


def standing(incident: Incident, written: Sequence[Effect]) -> list[Effect]:
    """What was written and should still show."""
    last = _last(written)
    return [last[mark] for mark, change in _wanted(incident).items() if _stands(last.get(mark), change)]


def _last(written: Sequence[Effect]) -> dict[Mark, Effect]:
    return {_mark(effect.type, effect.target, effect.content.get("tag")): effect for effect in written}


def _wanted(incident: Incident) -> dict[Mark, Change]:
    if incident.diagnosis is None or not incident.is_active:
        return {}
    diagnosis = incident.diagnosis.value
    marks = [change for cause in diagnosis.causes for change in _marks(incident, diagnosis, cause)]
    models = [model.asset for model in _models_at_risk(incident)]
    # Once its recall has released a model, it is no longer at risk.
    holds = Hold.objects.filter(recall__incident=incident, asset__in=models).exclude(state__in=BLOCKING)
    released = set(holds.values_list("asset", flat=True))
    marks += (AT_RISK.on(model) for model in models if model not in released)
    return {_mark(change.type, change.target, getattr(change.content, "tag", None)): change for change in marks}


def _mark(effect_type: str, target: str, tag: str | None) -> Mark:
    """What an effect is about, which its undo is about too."""
    return UNDOES.get(effect_type, effect_type), target, tag


def _models_at_risk(incident: Incident) -> list[Consumer]:
    return incident.impact.value.models if incident.impact else []


def _marks(incident: Incident, diagnosis: Diagnosis, cause: Cause) -> Iterator[Change]:
    # The same ids on every attempt and in every plan, so that a repeat updates rather than duplicates.
    identity = f"{OURS}{incident.uid.hex}-{digest(cause.asset)[:8]}"
    link = f"{settings.HEADWATER_URL}/incidents/{incident.pk}/"
    title = fault_in(cause)
    yield TAG.on(cause.asset)
    if entity_type(cause.asset) in INCIDENT_TARGETS:
        yield RaiseIncident(
            urn=f"urn:li:incident:{identity}",
            incident_type=INCIDENT_TYPES.get(cause.kind, "OPERATIONAL"),
            title=title,
            description=cause_brief(diagnosis, cause, link),
            started_at=cause.onset,
            finding=_finding(cause),
        ).on(cause.asset)
    yield SaveDocument(
        urn=f"urn:li:document:{identity}",
        title=f"Diagnosis: {title[0].lower()}{title[1:]}",
        text=cause_document(diagnosis, cause, link),
        folder=FOLDER,
        folder_title=FOLDER_TITLE,
        finding=_finding(cause),
    ).on(cause.asset)


def _stands(effect: Effect | None, change: Change) -> bool:
    if effect is None or effect.type != change.type or effect.state != EffectState.APPLIED:
        return False
    return bool(effect.content.get("finding") == getattr(change.content, "finding", None))


def _undo(effect: Effect, message: str) -> Change | None:
    if effect.type in UNDOES and effect.done:
        return None
    if effect.type in (AddTag.type, RemoveTag.type):
        return RemoveTag(tag=effect.content["tag"]).on(effect.target)
    if effect.type in (RaiseIncident.type, ResolveIncident.type):
        return ResolveIncident(urn=effect.content["urn"], message=message).on(effect.target)
    return None


def _finding(cause: Cause) -> str:
    """Without the onset, which moves when a long fault outgrows the history that we read."""
    return digest(cause.asset, cause.kind, cause.column or "")[:16]
