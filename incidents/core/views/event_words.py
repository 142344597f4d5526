"""Audit entries, worded for people. An action that is not listed here is still shown, by its name."""

from datetime import UTC, datetime
from typing import Any

from incidents.core.views import effect_words
from lineage.core.complaints import read_complaint
from lineage.core.urns import names
from lineage.reports.phrases import complaint_sentence

# The words, the tone, and the field of `after` that adds to them.
EVENTS = {
    "alert.receive": ("Alert received", "warn", "title"),
    "incident.open": ("Incident opened", "neutral", ""),
    "incident.acknowledge": ("Acknowledged", "neutral", "reason"),
    "incident.diagnose": ("New diagnosis asked for", "neutral", "reason"),
    "incident.diagnosing": ("Diagnosis started", "neutral", ""),
    "incident.diagnosed": ("Cause found", "info", "summary"),
    "incident.healthy": ("Found healthy", "good", "summary"),
    "incident.inconclusive": ("Diagnosis inconclusive", "warn", "summary"),
    "incident.overrule": ("Diagnosis overruled", "warn", "reason"),
    "watch.report": ("Found by a watch", "warn", "watch"),
    "incident.failed": ("Diagnosis failed", "bad", "reason"),
    "incident.resolve": ("Incident resolved", "good", "reason"),
    "incident.relapse": ("An alert fired while it read healthy", "warn", ""),
    "incident.reopen": ("Incident reopened", "warn", "reason"),
    "incident.assign": ("Assigned to {assignee}", "neutral", ""),
    "incident.severity": ("Severity set to {severity}", "neutral", "reason"),
    "incident.snooze": ("Snoozed until {until}", "neutral", "reason"),
    "incident.wake": ("Snooze ended", "neutral", "reason"),
    "incident.comment": ("Comment", "info", "text"),
    "incident.merge": ("Merged into incident #{other}", "neutral", "reason"),
    "incident.absorb": ("Incident #{other} merged into this one, with {alerts}", "info", "reason"),
    "incident.split": ("{alerts} split off to incident #{other}", "info", "reason"),
    "incident.draft_fix": ("Looked for a fix", "neutral", "summary"),
    "recall.start": ("Recall started; holding {assets}", "warn", "reason"),
    "recall.confirm_leaf": ("The cause was confirmed as a leaf", "neutral", "reason"),
    "recall.accept_map": ("Asked to accept a partial map", "warn", "reason"),
    "recall.map_accepted": ("Accepted a map that is cut off at {assets}", "warn", "reason"),
    "recall.recover": ("Recovery plan asked for", "neutral", "reason"),
    "recall.verify": ("Verification asked for", "neutral", "reason"),
    "recall.withdraw": ("Withdrawal asked for", "warn", "reason"),
    "recall.stall": ("The recall could not go on", "bad", "reason"),
    "recall.mapped": ("Recall mapped", "info", ""),
    "recall.contained": ("Recall contained", "info", "reason"),
    "recall.recovering": ("Recovery started", "info", ""),
    "recall.verified": ("Recall verified: the cause is proven clean", "good", ""),
    "recall.closed": ("Recall closed", "good", ""),
    "recall.withdrawn": ("Recall withdrawn", "neutral", "reason"),
    "hold.place": ("Held {assets}", "warn", ""),
    "hold.measure": ("Measured the harm to {assets}", "info", ""),
    "hold.clear": ("Proved clean and released {assets}", "good", ""),
    "hold.replace": ("Replaced by a clean version, and still blocked: {assets}", "neutral", ""),
    "hold.waive": ("Waived the hold on {assets}", "warn", "reason"),
    "hold.restore": ("Held {assets} again", "bad", "reason"),
    "hold.rollback": ("Rollback of {assets} asked for", "neutral", "reason"),
    "deployment.report": ("{assets} reported what it serves", "info", "model"),
    "gate.verdict": ("Checked", "neutral", "summary"),
    "gate.accept": ("Baseline accepted", "good", ""),
    "gate.exempt": ("Finding exempted until {until}", "warn", "summary"),
    "gate.end_exemption": ("Exemption ended early", "neutral", "reason"),
    "gate.retire": ("No longer watched", "neutral", ""),
    "drift.found": ("DataHub no longer shows what was written on {assets}", "warn", ""),
    "drift.gone": ("DataHub shows what was written again", "good", ""),
    "trust.ask": ("Trust grade asked for", "neutral", "asset"),
    "trust.ask_many": ("Trust grades of many assets asked for", "neutral", ""),
    "trust.grade": ("Graded {assets}", "info", "grade"),
    "trust.grade_many": ("Batch of trust grades finished", "info", ""),
    "trust.fail": ("Grading failed", "bad", "reason"),
    "trust.resume": ("Grading resumed", "neutral", ""),
    "plan.fall_back": ("Plan {plan} is falling back", "bad", "reason"),
    "plan.propose": ("Plan {plan} proposed", "info", "title"),
    "plan.approve": ("Approval given for plan {plan}", "good", "reason"),
    "plan.approved": ("Plan {plan} has the approvals it needs", "neutral", ""),
    "plan.reject": ("Plan {plan} rejected; nothing was written", "bad", "reason"),
    "plan.expired": ("Plan {plan} expired; nothing was written", "neutral", "reason"),
    "plan.superseded": ("Plan {plan} superseded; nothing was written", "neutral", "reason"),
    "plan.applied": ("Plan {plan} applied and verified", "good", ""),
    "plan.failed": ("Plan {plan} failed", "bad", "reason"),
    "plan.remind": ("Reminder due for plan {plan}", "warn", "summary"),
    "plan.escalate": ("Plan {plan} escalated to the backup", "warn", "summary"),
    "slack.post": ("Posted in Slack", "neutral", "summary"),
    "slack.update": ("Slack brought up to date", "neutral", "summary"),
    "slack.fail": ("Could not tell Slack", "bad", "reason"),
    "pagerduty.page": ("Paged through PagerDuty", "warn", "summary"),
    "pagerduty.acknowledge": ("Page acknowledged in PagerDuty", "neutral", ""),
    "pagerduty.resolve": ("Page resolved in PagerDuty", "neutral", ""),
    "pagerduty.reopen": ("Page reopened in PagerDuty", "warn", ""),
    "pagerduty.note": ("Note added in PagerDuty", "neutral", "summary"),
    "pagerduty.hear": ("Word from PagerDuty", "neutral", "summary"),
    "pagerduty.delay": ("Not confirmed by PagerDuty; trying again", "warn", "reason"),
    "pagerduty.fail": ("Could not tell PagerDuty", "bad", "reason"),
    "email.send": ("Email sent to {to}", "neutral", "summary"),
    "email.delay": ("Email not confirmed; trying again", "warn", "reason"),
    "email.fail": ("Could not send an email", "bad", "reason"),
    "effect.applied": ("{deed} {target}", "good", ""),
    "effect.skipped": ("Not needed: {intent} {target}", "neutral", ""),
    "effect.uncertain": ("Sent, but not confirmed: {intent} {target}", "warn", "error"),
    "effect.failed": ("Could not {intent} {target}", "bad", "error"),
}
REGROUPINGS = ("incident.merge", "incident.absorb", "incident.split")
# What was tried, where the action's own last word does not say it.
ATTEMPTS = {
    "incident.diagnose": "diagnose again",
    "incident.severity": "set the severity",
    "recall.start": "start a recall",
    "recall.confirm_leaf": "confirm a leaf",
    "recall.accept_map": "accept a partial map",
    "recall.recover": "plan a recovery",
    "recall.verify": "verify the recall",
    "recall.withdraw": "withdraw the recall",
    "hold.waive": "waive a hold",
    "hold.rollback": "roll back a model",
}


def worded(action: str, after: dict[str, Any], plan: int | None, incident: int | None) -> tuple[str, str, str]:
    """What happened, its tone, and the detail. `incident` is the one whose timeline it is."""
    if (tried := action.removesuffix(".refused")) != action:
        what = ATTEMPTS.get(tried, tried.rpartition(".")[2]) + (f" plan {plan}" if plan else "")
        return f"Refused an attempt to {what}", "bad", str(after.get("reason", ""))
    if action == "alert.receive" and after.get("status") == "resolved":
        return "Alert resolved by its sender", "good", str(after.get("title", ""))
    if action not in EVENTS:
        return action.replace(".", ": ", 1).replace("_", " ").capitalize(), "neutral", str(after.get("reason", ""))
    template, tone, field = EVENTS[action]
    if action == "recall.contained" and after.get("reason"):
        template = "Recall set back to contained"
        tone = "bad"
    elif action == "incident.resolve" and after.get("false_alarm"):
        template = "Incident resolved as a false alarm"
    elif action == "incident.assign" and not after.get("assignee"):
        template = "Unassigned"
    elif action == "incident.split" and after.get("into") == incident:
        template = "Split off from incident #{other}, with {alerts}"
    kind = str(after.get("type"))
    target = _named(after, "targets", "target")
    intent = effect_words.intent(kind)
    text = template.format(
        plan=plan,
        other=other_incident(action, after, incident),
        alerts=counted(after.get("alerts", 0), "alert"),
        assignee=after.get("assignee"),
        to=after.get("to"),
        severity=after.get("severity"),
        until=_time(after.get("until")),
        target=target,
        assets=_named(after, "assets", "asset", "deployment"),
        deed=effect_words.deed(kind),
        intent=intent[0].lower() + intent[1:],
    )
    detail = str(after.get(field) or effect_words.outcome(after.get("result") or {}))
    if complaint := read_complaint(after.get("complaint")):
        detail = f"{detail}\n{complaint_sentence(complaint, after.get('column'))}".strip()
    return text, tone, detail


def other_incident(action: str, after: dict[str, Any], incident: int | None) -> int | None:
    """The other party to a merge or a split."""
    numbers = (after.get("from"), after.get("into")) if action in REGROUPINGS else ()
    return next((number for number in numbers if number not in (None, incident)), None)


def counted(number: object, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}" if isinstance(number, int) else f"{noun}s"


def _time(stamp: Any) -> str:
    return f"{datetime.fromisoformat(stamp).astimezone(UTC):%Y-%m-%d %H:%M} UTC" if stamp else ""


def _named(after: dict[str, Any], *fields: str) -> str:
    """From the first of these fields that the entry has, be it one URN or thousands."""
    found: Any = next((after[field] for field in fields if after.get(field)), [])
    return names(found if isinstance(found, list) else [str(found)], 2)
