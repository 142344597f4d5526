"""Writing the emails that an incident, outage or notice still needs. Each is stored as a Letter, and sent later."""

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
from lineage.core.times import format_time, millis, span

Paragraphs = Sequence[Sequence[str]]


def write_outage_letters(policy: RoutingPolicy, outage: Outage) -> None:
    first_letter = Letter.objects.filter(topic=outage.key).first()
    subject = f"Outage {outage.pk}: {OUTAGE}"
    to = routing.audience(policy, None).email
    if outage.ended_at is None:
        paragraphs = [
            [f"{OUTAGE}, since {format_time(millis(outage.started_at))}.", one_line(outage.reason)],
            [OUTAGE_ADVICE],
        ]
        _write(outage.key, "start", to, subject, paragraphs, settings.HEADWATER_URL)
    elif first_letter:
        paragraphs = [
            [f"DataHub is back after {span(millis(outage.ended_at - outage.started_at))}. Alerts are being traced."]
        ]
        _write(outage.key, "end", first_letter.to, subject, paragraphs, settings.HEADWATER_URL)


def write_notice_letter(policy: RoutingPolicy, topic: str) -> None:
    notice = notice_of(topic)
    to = routing.audience(policy, notice).email
    paragraphs = [[f"{notice.title}."], [one_line(line) for line in notice.lines]]
    _write(topic, "notice", to, notice.title, paragraphs, f"{settings.HEADWATER_URL}{notice.path}")


def write_incident_letters(policy: RoutingPolicy, incident: Incident) -> None:
    plans = list(Plan.objects.filter(topic=incident.key, state=PlanState.PENDING).order_by("pk"))
    _write_update(policy, incident, plans)
    if plans and not incident.is_snoozed(timezone.now()):
        _write_reminders(policy, incident, plans)


def _write_update(policy: RoutingPolicy, incident: Incident, plans: Sequence[Plan]) -> None:
    """One letter with what has changed since the last, and with the plans that no letter has mentioned yet."""
    letters = list(Letter.objects.filter(topic=incident.key).defer("body").order_by("pk"))
    last = next((letter for letter in reversed(letters) if letter.standing), None)
    to = routing.audience(policy, incident).email
    standing, news = _news_since(last, incident, to)
    new_plans = _not_yet_mentioned(plans, letters)
    if not news and not new_plans:
        return
    if last and news:
        # Whoever got the last letter gets this one too, even if the cause now belongs to another team.
        to = tuple(dict.fromkeys((*to, *last.to)))
    paragraphs = [*news, *map(waiting_plan, new_plans)]
    plan_ids = [plan.pk for plan in new_plans]
    _write_about(incident, f"news:{len(letters)}", to, paragraphs, standing=standing, plans=plan_ids)


def _not_yet_mentioned(plans: Sequence[Plan], letters: Sequence[Letter]) -> list[Plan]:
    mentioned = {plan_id for letter in letters for plan_id in letter.plans}
    return [plan for plan in plans if plan.pk not in mentioned]


def _write_reminders(policy: RoutingPolicy, incident: Incident, plans: Sequence[Plan]) -> None:
    entries = AuditEntry.objects.filter(topic=incident.key, action__in=(PLAN_REMIND, PLAN_ESCALATE))
    latest = {(entry.subject, entry.action): entry for entry in entries.order_by("id")}
    for plan in plans:
        waited = f"Plan {plan.pk} has waited {span(millis(timezone.now() - plan.created_at))} for approval."
        if entry := latest.get((plan.key, PLAN_REMIND)):
            paragraphs = [[f"Reminder: {waited}"], waiting_plan(plan)]
            _write_about(incident, f"remind:{entry.id}", routing.audience(policy, incident).email, paragraphs)
        if entry := latest.get((plan.key, PLAN_ESCALATE)):
            paragraphs = [[f"Escalated to you as the backup: {waited}"], waiting_plan(plan), findings(incident)]
            _write_about(incident, f"escalate:{entry.id}", routing.backup_audience(policy, incident).email, paragraphs)


def _news_since(last: Letter | None, incident: Incident, to: Sequence[str]) -> tuple[str, Paragraphs]:
    """A digest of the incident's state, and paragraphs that describe it. Both are empty if nothing has changed."""
    # The end of an incident is reported only if its start was.
    is_worth_reporting = routing.is_news(incident) if incident.is_active else last is not None
    if incident.state in WAITING or not is_worth_reporting:
        return "", []
    standing, paragraphs = _describe_active(incident, to, last) if incident.is_active else _describe_ended(incident)
    if last and last.standing == standing:
        return "", []
    return standing, paragraphs


def _describe_active(incident: Incident, to: Sequence[str], last: Letter | None) -> tuple[str, Paragraphs]:
    reopened = routing.reopened_at(incident)
    if last is None:
        change = "is open"
    elif reopened and reopened > last.created_at:
        change = "was reopened"
    else:
        change = "changed"
    standing = digest(finding(incident), incident.severity, str(reopened), *sorted(to))
    return standing, [[f"Incident {incident.pk} {change}. Its severity is {incident.severity}."], findings(incident)]


def _describe_ended(incident: Incident) -> tuple[str, Paragraphs]:
    if successor := incident.merged_into_id:
        line = f"Incident {incident.pk} was merged into incident {successor}: {address('incidents', successor)}"
    else:
        line = f"Incident {incident.pk} is {incident.state}. {one_line(incident.resolution, 1000)}".strip()
    return digest(incident.state), [[line]]


def _write_about(incident: Incident, about: str, to: Sequence[str], paragraphs: Paragraphs, **fields: object) -> None:
    subject = f"Incident {incident.pk}: {incident.name}"
    _write(incident.key, about, to, subject, paragraphs, address("incidents", incident.pk), **fields)


def _write(
    topic: str, about: str, to: Sequence[str], subject: str, paragraphs: Paragraphs, link: str, **fields: object
) -> None:
    letters = Letter.objects.filter(topic=topic)
    if not to or letters.filter(about=about).exists():
        return
    # Some mail programs end a thread when its subject changes.
    first = letters.order_by("pk").values_list("subject", flat=True).first()
    context = {"paragraphs": paragraphs, "link": link, "newline": "\n", "signature": "-- "}
    Letter.objects.create(
        topic=topic,
        about=about,
        # A host's name would otherwise be looked up, which can take seconds.
        message_id=make_msgid(domain=urlsplit(settings.HEADWATER_URL).hostname),
        subject=f"Re: {first}" if first else one_line(f"[Headwater] {subject}", 150).replace("=?", "= ?"),
        body=render_to_string("mail/letter.txt", context),
        to=list(to),
        waiting=list(to),
        **fields,
    )
