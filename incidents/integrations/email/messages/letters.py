"""Comparing a topic's letters with how things stand, and writing those that are missing."""

from collections.abc import Sequence
from email.utils import make_msgid
from urllib.parse import urlsplit

from django.conf import settings
from django.template.loader import render_to_string
from django.utils import timezone

from approvals.canonical import digest
from approvals.models import AuditEntry, Plan, PlanState
from incidents.models import Incident, Outage
from incidents.models.incidents import WAITING
from incidents.models.mail import Letter
from incidents.notifications.events import PLAN_ESCALATE, PLAN_REMIND
from incidents.notifications.messages import OUTAGE, OUTAGE_ADVICE, address, finding, findings, one_line, waiting_plan
from incidents.notifications.services import routing
from incidents.notifications.services.notices import notice_of
from incidents.policy.routing import RoutingPolicy
from lineage.core.times import millis, span, spoken

Paragraphs = Sequence[Sequence[str]]


def write_of_outage(policy: RoutingPolicy, outage: Outage) -> None:
    told = Letter.objects.filter(topic=outage.key).first()
    subject = f"Outage {outage.pk}: {OUTAGE}"
    to = routing.audience(policy, None).email
    if outage.ended_at is None:
        said = [[f"{OUTAGE}, since {spoken(millis(outage.started_at))}.", one_line(outage.reason)], [OUTAGE_ADVICE]]
        _write(outage.key, "start", to, subject, said, settings.HEADWATER_URL)
    elif told:
        said = [
            [f"DataHub is back after {span(millis(outage.ended_at - outage.started_at))}. Alerts are being traced."]
        ]
        _write(outage.key, "end", told.to, subject, said, settings.HEADWATER_URL)


def write_of_notice(policy: RoutingPolicy, topic: str) -> None:
    notice = notice_of(topic)
    to = routing.audience(policy, notice).email
    said = [[f"{notice.title}."], [one_line(line) for line in notice.lines]]
    _write(topic, "notice", to, notice.title, said, f"{settings.HEADWATER_URL}{notice.path}")


def write_of_incident(policy: RoutingPolicy, incident: Incident) -> None:
    plans = list(Plan.objects.filter(topic=incident.key, state=PlanState.PENDING).order_by("pk"))
    letters = list(Letter.objects.filter(topic=incident.key).defer("body").order_by("pk"))
    last = next((one for one in reversed(letters) if one.standing), None)
    to = routing.audience(policy, incident).email
    link = address("incidents", incident.pk)
    subject = f"Incident {incident.pk}: {incident.name}"

    standing, news = _news(incident, to, last)
    unasked = [plan for plan in plans if not any(plan.pk in one.plans for one in letters)]
    if news or unasked:
        # Whoever was told of it hears how it goes on, even if its cause is now another team's.
        everyone = tuple(dict.fromkeys((*to, *(last.to if last and news else ()))))
        said = [*news, *map(waiting_plan, unasked)]
        asks = [plan.pk for plan in unasked]
        _write(incident.key, f"news:{len(letters)}", everyone, subject, said, link, standing=standing, plans=asks)

    if plans and not incident.is_snoozed(timezone.now()):
        entries = AuditEntry.objects.filter(topic=incident.key, action__in=(PLAN_REMIND, PLAN_ESCALATE))
        latest = {(entry.subject, entry.action): entry for entry in entries.order_by("id")}
        for plan in plans:
            waited = f"Plan {plan.pk} has waited {span(millis(timezone.now() - plan.created_at))} for approval."
            if entry := latest.get((plan.key, PLAN_REMIND)):
                said = [[f"Reminder: {waited}"], waiting_plan(plan)]
                _write(incident.key, f"remind:{entry.id}", to, subject, said, link)
            if entry := latest.get((plan.key, PLAN_ESCALATE)):
                said = [[f"Escalated to you as the backup: {waited}"], waiting_plan(plan), findings(incident)]
                _write(
                    incident.key, f"escalate:{entry.id}", routing.backup(policy, incident).email, subject, said, link
                )


def _news(incident: Incident, to: Sequence[str], last: Letter | None) -> tuple[str, Paragraphs]:
    """A digest of how things stand and the words for it, if that has changed since the last letter."""
    if incident.state in WAITING or not (routing.is_news(incident) if incident.is_active else last):
        return "", []
    if incident.is_active:
        reopened = routing.reopened_at(incident)
        standing = digest(finding(incident), incident.severity, str(reopened), *sorted(to))
        opening = (
            "is open" if last is None else "was reopened" if reopened and reopened > last.created_at else "changed"
        )
        said = [[f"Incident {incident.pk} {opening}. Its severity is {incident.severity}."], findings(incident)]
    else:
        standing = digest(incident.state)
        said = [[f"Incident {incident.pk} is {incident.state}. {one_line(incident.resolution, 1000)}".strip()]]
        if successor := incident.merged_into_id:
            said = [[f"Incident {incident.pk} was merged into incident {successor}: {address('incidents', successor)}"]]
    return ("", []) if last and last.standing == standing else (standing, said)


def _write(
    topic: str, about: str, to: Sequence[str], subject: str, said: Paragraphs, link: str, **facts: object
) -> None:
    letters = Letter.objects.filter(topic=topic)
    if not to or letters.filter(about=about).exists():
        return
    # Some mail programs end a thread when its subject changes.
    first = letters.order_by("pk").values_list("subject", flat=True).first()
    context = {"paragraphs": said, "link": link, "newline": "\n", "signature": "-- "}
    Letter.objects.create(
        topic=topic,
        about=about,
        # A host's name would otherwise be looked up, which can take seconds.
        message_id=make_msgid(domain=urlsplit(settings.HEADWATER_URL).hostname),
        subject=f"Re: {first}" if first else one_line(f"[Headwater] {subject}", 150).replace("=?", "= ?"),
        body=render_to_string("mail/letter.txt", context),
        to=list(to),
        waiting=list(to),
        **facts,
    )
