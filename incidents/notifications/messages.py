"""An incident in plain text, for channels that have no markup."""

from django.conf import settings

from approvals.canonical import digest
from approvals.models import Plan
from incidents.models import Incident, State
from lineage.core.times import millis, parse_time, spoken
from lineage.core.urns import name_of, names
from lineage.reports.explanation import explain

MOST_CAUSES = 5
MOST_NOTES = 4
OUTAGE = "Headwater cannot reach DataHub"
OUTAGE_ADVICE = "Alerts are kept, and are traced when it is back. Until then no new incident is diagnosed or paged."


def one_line(text: str, most: int = 300) -> str:
    """So that a name cannot pass for a line of ours, or for a header."""
    line = " ".join("".join(each if each.isprintable() else " " for each in text[: most * 4]).split())
    return line if len(line) <= most else line[: most - 1] + "…"


def address(path: str, number: int) -> str:
    return f"{settings.HEADWATER_URL}/{path}/{number}/"


def finding(incident: Incident) -> str:
    """A digest that stays the same while new diagnoses find the same."""
    if incident.state == State.FAILED or incident.diagnosis is None:
        return digest("failed", incident.error_code)
    diagnosis = incident.diagnosis.value
    return digest(diagnosis.verdict, *sorted(f"{one.asset} {one.kind} {one.column}" for one in diagnosis.causes))


def findings(incident: Incident) -> list[str]:
    if incident.state == State.FAILED or incident.diagnosis is None:
        return [f"It could not be diagnosed. {one_line(incident.error, 500)}"]
    diagnosis = incident.diagnosis.value
    explanation = explain(diagnosis)
    lines = [one_line(diagnosis.summary, 600)]
    if explanation.symptom:
        lines.append(one_line(str(explanation.symptom)))
    for cause in diagnosis.causes[:MOST_CAUSES]:
        where = name_of(cause.asset) + (f".{cause.column}" if cause.column else "")
        since = spoken(parse_time(cause.onset))
        owners = f"Owners: {names(cause.owners)}." if cause.owners else "It has no owner."
        lines.append(one_line(f"Cause ({cause.confidence}): {cause.kind} in {where}, since {since}. {owners}"))
        lines += (f"  {one_line(str(fact), 500)}" for fact in explanation.facts_of(cause))
    if len(diagnosis.causes) > MOST_CAUSES:
        lines.append(f"And {len(diagnosis.causes) - MOST_CAUSES} more causes.")
    lines += (one_line(str(fact)) for fact in explanation.closing[:MOST_NOTES])
    if incident.impact and diagnosis.causes and (reached := [one.asset for one in incident.impact.value.assets]):
        at_least = "" if incident.impact.value.complete else "at least "
        lines.append(one_line(f"Affected downstream ({at_least}{len(reached):,}): {names(reached)}."))
    return lines + [f"Next: {one_line(step)}" for step in diagnosis.next_steps[:3]]


def waiting_plan(plan: Plan) -> list[str]:
    roles = " and ".join(f"{count} {role}" for role, count in plan.terms.approvers.items())
    return [
        f"Plan {plan.pk} waits for approval: {one_line(plan.title)}",
        *([one_line(plan.summary, 500)] if plan.summary else []),
        f"It needs {roles}, and expires {spoken(millis(plan.expires_at))}.",
        f"Read it and decide: {address('plans', plan.pk)}",
    ]
