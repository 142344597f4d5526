"""Notes that are commands. Only a whole note is one, so a note that quotes a command does nothing."""

import re
from typing import NamedTuple

from django.conf import settings

from approvals import audit, decisions
from approvals.actors import Actor, Channel
from approvals.errors import Forbidden, Invalid, Refusal
from approvals.models import Plan, PlanState, User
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


def run_note_command(policy: PagerDutyPolicy, note: Note) -> object:
    """Call it in the transaction that marks the note's event as read, so that a command runs only once."""
    lock_pages()
    content = note.content.strip()
    if note.user_id and (code := LINK.fullmatch(content)):
        claimed = claim_link(code[1].lower(), note.user_id, note.author)
        answer = "Now confirm the link at" if claimed else "That code is used or has expired. Get another at"
        answer += f" {settings.HEADWATER_URL}/account/pagerduty/"
    elif command := DECISION.fullmatch(content):
        verdict, number, digest, reason = command.groups(default="")
        try:
            answer = _decide(policy, note, verdict.lower(), int(number), digest, reason)
        except Refusal as refusal:
            answer = f"Nothing was decided. {refusal}"
    else:
        return {"ignored": "The note is not a command."}
    if Rest().configured:
        _reply(note, answer)
    return {"answer": answer}


def _reply(note: Note, answer: str) -> None:
    page = Page.objects.filter(remote_id=note.incident).first() or Page.objects.create(remote_id=note.incident)
    leave_note(page, note.key, answer)
    TELL_PAGERDUTY.enqueue(_topic_that_sends_notes(page))


def _topic_that_sends_notes(page: Page) -> str:
    """One topic sends all of a page's notes, so that two workers never send the same note."""
    if page.plan_id:
        return page.topic if page.is_open and page.topic else page.key
    incident = incident_of(page)
    return incident.key if incident else page.key


def _decide(policy: PagerDutyPolicy, note: Note, verdict: str, number: int, digest: str, reason: str) -> str:
    user = linked_user(note.user_id) if note.user_id else None
    actor = Actor.of_user(user, Channel.PAGERDUTY) if user else Actor.outside(note.author, Channel.PAGERDUTY)
    plan = Plan.objects.filter(pk=number).first()
    refusal = _why_not_decide(policy, user, plan, has_condition=verdict == "approve" and bool(reason))
    if refusal:
        raise audit.refuse(actor, f"plan.{verdict}", f"plan:{number}", refusal, topic=plan.topic if plan else "")
    decide = decisions.approve if verdict == "approve" else decisions.reject
    plan = decide(actor, number, digest.lower(), reason)
    if plan.state == PlanState.PENDING:
        return f"{actor.name} approved plan {number}. It waits for another approval."
    return f"{actor.name} {plan.state} plan {number}."


def _why_not_decide(
    policy: PagerDutyPolicy, user: User | None, plan: Plan | None, *, has_condition: bool
) -> Refusal | None:
    if not policy.approve_by_note:
        return Forbidden("Deciding by a note is turned off. Decide in Headwater.")
    if user is None:
        where = f"{settings.HEADWATER_URL}/account/pagerduty/"
        return Forbidden(f"Only a PagerDuty user who is linked to a Headwater account decides. Link yours at {where}")
    if plan and plan.kind != Kind.PUBLISH:
        return Forbidden("Only a publish plan can be decided by a note. Decide this one in Headwater.")
    if has_condition:
        return Invalid("An approval is a note with the plan's number and digest, and nothing after them.")
    return None
