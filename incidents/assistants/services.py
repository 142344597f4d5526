"""When a language model is asked about an incident, and where its prose is kept. Nothing here calls one."""

import hashlib
from datetime import timedelta
from typing import Any

from approvals.canonical import canonical, storable
from approvals.models import Work
from approvals.models.work import OPEN_WORK
from approvals.work import NotYet
from incidents.alerts.services.storms import is_storm
from incidents.assistants.tasks import ASSIST
from incidents.diagnosis.tasks import MAP_IMPACT
from incidents.models import Assistance, Incident
from incidents.policy.assistants import has_model

STORM_PAUSE = timedelta(seconds=20)


def ask(incident: Incident) -> None:
    if has_model():
        ASSIST.enqueue(incident.pk)


def reuse_or_request_prose(incident: Incident) -> None:
    """For a locked incident with a new diagnosis. If it found the same as an earlier one, that prose is reused."""
    if not has_model() or not lacks_prose(incident):
        return
    basis = basis_of(incident)
    if same := Assistance.objects.filter(diagnosis__incident=incident, result__basis=basis).last():
        store_prose(incident, basis, same.result["prose"])
    else:
        ask(incident)


def basis_of(incident: Incident) -> str:
    """A digest of what prose is about. Figures that drift from one alert to the next do not count."""
    record = incident.diagnosis
    round_number = record.round if record else None
    diagnosis = record.value if record else None
    verdict = diagnosis.verdict if diagnosis else None
    causes = [[cause.asset, cause.kind, cause.column] for cause in diagnosis.causes] if diagnosis else []
    consumers = incident.impact.value.assets if incident.impact else ()
    reached = [[consumer.asset, consumer.owners] for consumer in consumers]
    return hashlib.sha256(canonical(storable([round_number, verdict, causes, reached]))).hexdigest()


def lacks_prose(incident: Incident) -> bool:
    if incident.diagnosis is None or incident.merged_into_id or incident.resolved_at:
        return False
    return not Assistance.objects.filter(diagnosis=incident.diagnosis).exists()


def postpone_if_unsettled(incident: Incident) -> None:
    """Raises NotYet while a storm's incidents are being merged, or the blast radius is still being mapped."""
    if is_storm():
        raise NotYet("There is a storm of alerts.", STORM_PAUSE)
    if Work.objects.filter(OPEN_WORK, task=MAP_IMPACT.name, key=str(incident.pk)).exists():
        raise NotYet("The blast radius is being mapped.")


def store_prose(incident: Incident, basis: str, prose: object) -> None:
    """For a locked incident. Stores nothing if its findings have changed since `basis` was taken."""
    if incident.diagnosis and basis_of(incident) == basis:
        result = {"basis": basis, "prose": storable(prose)}
        Assistance.objects.get_or_create({"result": result}, diagnosis=incident.diagnosis)


def prose_of(incident: Incident) -> dict[str, Any] | None:
    assistance: Assistance | None = getattr(incident.diagnosis, "assistance", None)
    return assistance.result["prose"] if assistance else None


def is_under_way(incident: Incident) -> bool:
    return has_model() and Work.objects.filter(OPEN_WORK, task=ASSIST.name, key=str(incident.pk)).exists()
