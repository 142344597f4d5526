"""Notes that are commands. Only a whole note is one, so a note that quotes a command does nothing."""

import re
from typing import NamedTuple

from django.conf import settings

from approvals import audit, decisions
from approvals.actors import Actor, Channel
from approvals.errors import Forbidden, Invalid, Refusal
from approvals.models import Plan, PlanState
from approvals.policy import Kind
from incidents.integrations.pagerduty.services.client import Rest
from incidents.integrations.pagerduty.services.links import claim_link, linked_user
from incidents.integrations.pagerduty.services.pages import incident_of, leave_note, lock_pages
from incidents.integrations.pagerduty.tasks import TELL_PAGERDUTY
from incidents.models.pagerduty import Page
from incidents.policy.pagerduty import PagerDutyPolicy

# An approval takes no further words, which might be a condition.
DECISION = re.compile(r"(approve|reject)\s+plan\s+([0-9]{1,15})(?:\s+(\w+))?(?:\s+(.+))?", re.IGNORECASE | re.DOTALL)
LINK = re.compile(r"link\s+headwater\s+([0-9a-f]{32})", re.IGNORECASE)


class Note(NamedTuple):
    key: str
    incident: str
    # Empty unless a person wrote it.
    user_id: str
    author: str
    content: str


def obey(policy: PagerDutyPolicy, note: Note) -> object:
    """In the transaction that marks the note's event read, so that it is obeyed once."""
    lock_pages()
    if note.user_id and (code := LINK.fullmatch(note.content.strip())):
        claimed = claim_link(code[1].lower(), note.user_id, note.author)
        answer = "Now confirm the link at" if claimed else "That code is used or has expired. Get another at"
        answer += f" {settings.HEADWATER_URL}/account/pagerduty/"
    elif command := DECISION.fullmatch(note.content.strip()):
        try:
            answer = _decide(policy, note, command[1].lower(), int(command[2]), command[3] or "", command[4] or "")
        except Refusal as refusal:
            answer = f"Nothing was decided. {refusal}"
    else:
        return {"ignored": "The note is not a command."}
    if Rest().configured:
        page = Page.objects.filter(remote_id=note.incident).first() or Page.objects.create(remote_id=note.incident)
        leave_note(page, note.key, answer)
        incident = incident_of(page)
        # One topic sends all of a page's notes, so that two workers never send the same one.
        topic = page.topic if page.plan_id and page.is_open else incident.key if incident and not page.plan_id else ""
        TELL_PAGERDUTY.enqueue(topic or page.key)
    return {"answer": answer}


def _decide(policy: PagerDutyPolicy, note: Note, verdict: str, number: int, digest: str, reason: str) -> str:
    user = linked_user(note.user_id) if note.user_id else None
    actor = Actor.of_user(user, Channel.PAGERDUTY) if user else Actor.outside(note.author, Channel.PAGERDUTY)
    plan = Plan.objects.filter(pk=number).first()
    error = None
    if not policy.approve_by_note:
        error = Forbidden("Deciding by a note is turned off. Decide in Headwater.")
    elif user is None:
        where = f"{settings.HEADWATER_URL}/account/pagerduty/"
        error = Forbidden(f"Only a PagerDuty user who is linked to a Headwater account decides. Link yours at {where}")
    elif plan and plan.kind != Kind.PUBLISH:
        error = Forbidden("Only a publish plan can be decided by a note. Decide this one in Headwater.")
    if error or (verdict == "approve" and reason):
        refusal = error or Invalid("An approval is a note with the plan's number and digest, and nothing after them.")
        raise audit.refuse(actor, f"plan.{verdict}", f"plan:{number}", refusal, topic=plan.topic if plan else "")
    plan = (decisions.approve if verdict == "approve" else decisions.reject)(actor, number, digest.lower(), reason)
    if plan.state == PlanState.PENDING:
        return f"{actor.name} approved plan {number}. It waits for another approval."
    return f"{actor.name} {plan.state} plan {number}."
