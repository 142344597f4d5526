"""Asking for one grade, or for many."""

from django.utils import timezone

from approvals import audit
from approvals.access import require
from approvals.actors import Actor
from approvals.canonical import storable, storable_text
from approvals.errors import Conflict, Invalid
from approvals.roles import Role
from approvals.rows import get_or_not_found
from incidents.core.services.jobs import save_new_job
from incidents.models.jobs import Job
from incidents.models.trust import TrustBatch, TrustGrade
from incidents.trust.events import TRUST_ASK, TRUST_ASK_MANY, TRUST_RESUME
from incidents.trust.tasks import GRADE_MANY, GRADE_TRUST
from lineage.trust.selection import TYPES, Selection


@audit.atomic()
def ask_grade(actor: Actor, asset: str) -> TrustGrade:
    require(actor, Role.RESPONDER, TRUST_ASK, "trust")
    grade = save_new_job(TrustGrade(), actor, asset)
    GRADE_TRUST.enqueue(grade.pk)
    audit.record(actor, TRUST_ASK, grade.key, after={"asset": grade.given})
    return grade


@audit.atomic()
def ask_batch(actor: Actor, *, type: str = "", domain: str = "", query: str = "") -> TrustBatch:
    require(actor, Role.RESPONDER, TRUST_ASK_MANY, "trust")
    selection = Selection(type=type, domain=storable_text(domain.strip()), query=storable_text(query.strip()))
    if type and type not in TYPES:
        raise Invalid(f"The type must be one of {', '.join(TYPES)}.")
    if selection == Selection():
        raise Invalid("Say what to grade: a type, a domain or a search.")
    batch = TrustBatch.objects.create(
        selection=storable(selection),
        given=str(selection),
        asked_by=actor.name,
        requester=actor.user.pk if actor.user else None,
    )
    GRADE_MANY.enqueue(batch.pk)
    audit.record(actor, TRUST_ASK_MANY, batch.key, after=batch.selection)
    return batch


@audit.atomic()
def resume_batch(actor: Actor, batch_id: int) -> TrustBatch:
    """Continues a failed batch from its last finished step."""
    key = f"trust-batch:{batch_id}"
    require(actor, Role.RESPONDER, TRUST_RESUME, key)
    batch = get_or_not_found(TrustBatch.objects.select_for_update(no_key=True).defer("urns"), batch_id, "trust batch")
    if batch.state != Job.State.FAILED:
        raise audit.refuse(
            actor, TRUST_RESUME, key, Conflict(f"It is {batch.state}. Only a failed batch can be resumed.")
        )
    batch.state = Job.State.RUNNING
    batch.error = None
    batch.finished_at = None
    batch.stepped_at = timezone.now()
    batch.save()
    GRADE_MANY.enqueue(batch.pk)
    audit.record(actor, TRUST_RESUME, key, after={"position": batch.position})
    return batch
