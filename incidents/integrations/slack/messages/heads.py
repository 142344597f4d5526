"""The first message of a thread. It holds nothing that changes with each alert, or with the time of day."""

from collections import Counter
from datetime import UTC, datetime

from django.db.models import Count

from incidents.integrations.slack.messages.blocks import (
    Block,
    Message,
    actions,
    button,
    fields,
    header,
    links,
    section,
    short,
)
from incidents.integrations.slack.services.requests import WITH_REASON
from incidents.models import HoldState, Incident, Outage, Recall, State
from incidents.notifications.services.notices import Notice
from lineage.core.urns import name_of, names
from lineage.diagnosis.result import Diagnosis
from lineage.impact.result import SEVERITIES, Impact
from lineage.reports.explanation import explain

MOST_CAUSES = 3
MOST_ASSETS = 5
LONGEST_NAME = 120
# With these, the five sections of a diagnosis leave room for the rest in the 13,000 characters that Slack takes.
MOST_NOTES = 4
LONGEST_FACT = 400
LONGEST_SECTION = 1500
VERDICTS = {"cause_found": "Cause found", "healthy": "Found healthy", "inconclusive": "Inconclusive"}


def incident_head(incident: Incident) -> Message:
    title = f"Incident {incident.pk}: {incident.name}"
    page = f"/incidents/{incident.pk}/"
    if successor := incident.merged_into_id:
        said = f"Merged into incident {successor}."
        pages = {f"Go on in incident {successor}": f"/incidents/{successor}/", f"Incident {incident.pk}": page}
        return Message(f"{said} {title}", [header(title), section(said), links(pages)])
    state = _state(incident)
    recall = Recall.objects.filter(incident=incident).first()
    facts = {
        "State": state,
        "Severity": incident.severity,
        "Asset": name_of(incident.asset) + (f", column {incident.column}" if incident.column else ""),
        "Owners": names(incident.owners, 5) or "none",
        "Assignee": incident.assignee.username if incident.assignee else "nobody",
        "Acknowledged by": incident.acknowledged_by,
        "Snoozed until": moment(incident.snoozed_until) if incident.snoozed_until and incident.is_active else "",
        "Recall": f"{recall.state}; {holds(recall)}" if recall else "",
    }
    blocks = [header(title), fields(facts)]
    pages = {"Open the incident": page}
    if incident.resolution:
        blocks.append(section(f"Resolution: {incident.resolution}", 1000))
    if incident.error or incident.diagnosis is None:
        blocks.append(section(incident.error or "There is no diagnosis yet.", 2500))
    else:
        blocks += _diagnosis_sections(incident.diagnosis.value)
    if incident.impact:
        blocks.append(section(_radius(incident.impact.value), 2500))
        if len(reached := incident.impact.value.assets) > MOST_ASSETS:
            pages[f"See all {len(reached):,} assets"] = f"{page}#impact"
    if recall and (worst := _worst_holds(recall)):
        blocks.append(section(worst, 1000))
    blocks.append(links(pages | ({"Follow the recall": f"{page}recall/"} if recall else {})))
    if incident.is_active:
        acknowledge = button("Acknowledge", "acknowledge", incident.pk, style="primary")
        resolve = button("Resolve…", f"resolve{WITH_REASON}", incident.pk)
        blocks.append(actions(resolve) if incident.acknowledged_at else actions(acknowledge, resolve))
    return Message(f"{state} ({incident.severity}). {title}", blocks)


def outage_head(outage: Outage) -> Message:
    if outage.ended_at:
        title = "DataHub is back"
        said = f"It was down from {moment(outage.started_at)} to {moment(outage.ended_at)}. What waited now goes on."
    else:
        title = "DataHub cannot be reached"
        said = f"Since {moment(outage.started_at)}. Alerts are kept, and traced when it is back."
    blocks = [header(title), section(f"{said}\n{outage.reason}"), links({"Open Headwater": "/incidents/"})]
    return Message(f"{title}. {said}", blocks)


def notice_head(notice: Notice) -> Message:
    blocks = [header(notice.title), section("\n".join(notice.lines)), links({notice.link: notice.path})]
    return Message(f"{notice.title}.", blocks)


def holds(recall: Recall) -> str:
    counts = dict(recall.holds.order_by().values_list("state").annotate(Count("pk")))
    words = {
        HoldState.ACTIVE: "held",
        HoldState.CLEARED: "cleared",
        HoldState.WAIVED: "waived",
        HoldState.REPLACED: "replaced",
    }
    return ", ".join(f"{counts[state]:,} {word}" for state, word in words.items() if state in counts) or "nothing held"


def moment(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _state(incident: Incident) -> str:
    if incident.state == State.RESOLVED:
        return "Resolved as a false alarm" if incident.false_alarm else "Resolved"
    if incident.state == State.FAILED:
        return "Diagnosis failed"
    # While it is diagnosed again, as alerts often have it be, the last verdict stands.
    return VERDICTS[incident.diagnosis.value.verdict] if incident.diagnosis else "Diagnosing"


def _diagnosis_sections(diagnosis: Diagnosis) -> list[Block]:
    """The answer. Each cause has a section of its own, so that a long one cannot cut off the next."""
    explanation = explain(diagnosis)
    opening = [short(diagnosis.summary, 600)]
    if explanation.symptom:
        opening.append(short(str(explanation.symptom), LONGEST_FACT))
    sections = [opening]
    for cause in diagnosis.causes[:MOST_CAUSES]:
        where = short(name_of(cause.asset) + (f", column {cause.column}" if cause.column else ""), 2 * LONGEST_NAME)
        facts = [f"• {short(str(fact), LONGEST_FACT)}" for fact in explanation.facts_of(cause)]
        sections.append([f"Cause: {where} ({cause.kind.replace('_', ' ')}, {cause.confidence})", *facts])
    closing = [f"and {len(diagnosis.causes) - MOST_CAUSES:,} more"] if len(diagnosis.causes) > MOST_CAUSES else []
    closing += (short(str(fact), 200) for fact in explanation.closing[:MOST_NOTES])
    closing += (f"Next: {short(step, 200)}" for step in diagnosis.next_steps[:2])
    return [section("\n".join(lines), LONGEST_SECTION) for lines in (*sections, closing) if lines]


def _worst_holds(recall: Recall) -> str:
    """Empty unless a held table was measured to be wrong."""
    active = recall.holds.filter(state=HoldState.ACTIVE)
    worst = list(active.filter(harm__state="wrong").order_by("-harm_weight", "pk")[:MOST_ASSETS])
    if not worst:
        return ""
    lines = ["Held, the most wrong first:"]
    lines += (f"• {short(name_of(hold.asset), 60)}: {short(hold.harm_summary, 110)}" for hold in worst)
    if others := active.count() - len(worst):
        lines.append(f"and {others:,} more held, which may be wrong too")
    return "\n".join(lines)


def _radius(impact: Impact) -> str:
    total = len(impact.assets)
    counts = Counter(one.severity for one in impact.assets)
    tally = ", ".join(f"{counts[severity]:,} {severity}" for severity in SEVERITIES if counts[severity])
    size = f"{'' if impact.complete else 'at least '}{total:,} asset{'' if total == 1 else 's'} downstream"
    lines = [f"Blast radius: {size}{tally and f' ({tally})'}.{'' if impact.complete else ' The map is incomplete.'}"]
    for one in impact.assets[:MOST_ASSETS]:
        lines.append(f"• {short(name_of(one.asset), LONGEST_NAME)} ({one.type}, {one.severity}, {one.standing})")
    return "\n".join([*lines, *([f"and {total - MOST_ASSETS:,} more"] if total > MOST_ASSETS else [])])
