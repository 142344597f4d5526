"""What a page says."""

from django.conf import settings

from approvals.models import Plan
from incidents.models import Incident, Outage, State
from incidents.notifications.messages import OUTAGE, OUTAGE_ADVICE, address, findings, one_line, waiting_plan

SEVERITIES = {"critical": "critical", "high": "error", "medium": "warning", "low": "info"}
MAX_SUMMARY_LENGTH = 250

Trigger = dict[str, object]


def about_incident(incident: Incident) -> tuple[str, Trigger]:
    details = {
        "diagnosis": "\n".join(findings(incident)),
        "severity": incident.severity,
        "causes": incident.causes[:20],
    }
    # The summary may be all that a woken person sees, and `incident.summary` is that of the last diagnosis that worked.
    failed = f"{one_line(incident.name, 100)} could not be diagnosed. {incident.error}"
    headline = failed if incident.state == State.FAILED else incident.summary or incident.name
    summary = f"[Headwater {incident.pk}] {headline}"
    return _trigger(summary, SEVERITIES[incident.severity], incident.asset, details, address("incidents", incident.pk))


def about_plan(plan: Plan, incident: Incident) -> tuple[str, Trigger]:
    summary = f"[Headwater {incident.pk}] Plan {plan.pk} still waits for approval: {plan.title}"
    details = {"plan": "\n".join(waiting_plan(plan))}
    return _trigger(summary, SEVERITIES[incident.severity], incident.asset, details, address("plans", plan.pk))


def about_outage(outage: Outage) -> tuple[str, Trigger]:
    details = {"reason": one_line(outage.reason, 1000), "effect": OUTAGE_ADVICE}
    return _trigger(f"[Headwater outage {outage.pk}] {OUTAGE}", "error", "DataHub", details, settings.HEADWATER_URL)


def _trigger(summary: str, severity: str, source: str, details: object, link: str) -> tuple[str, Trigger]:
    title = one_line(summary, MAX_SUMMARY_LENGTH)
    return title, {
        "payload": {"summary": title, "severity": severity, "source": one_line(source, 255), "custom_details": details},
        "client": "Headwater",
        "client_url": link,
        "links": [{"href": link, "text": "Open in Headwater"}],
    }
