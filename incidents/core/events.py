"""The events of an incident's life, and of all plans."""

from incidents.events import Variant, declare

INCIDENT_OPEN = declare("incident.open", "Incident opened")
INCIDENT_ACKNOWLEDGE = declare("incident.acknowledge", "Acknowledged", detail="reason")
INCIDENT_DIAGNOSE = declare("incident.diagnose", "New diagnosis asked for", detail="reason", attempt="diagnose again")
INCIDENT_RESOLVE = declare(
    "incident.resolve",
    "Incident resolved",
    tone="good",
    detail="reason",
    variant=Variant(
        when=lambda after, incident: bool(after.get("false_alarm")),
        text="Incident resolved as a false alarm",
        tone="good",
    ),
)
INCIDENT_REOPEN = declare("incident.reopen", "Incident reopened", tone="warn", detail="reason")
INCIDENT_ASSIGN = declare(
    "incident.assign",
    "Assigned to {assignee}",
    variant=Variant(when=lambda after, incident: not after.get("assignee"), text="Unassigned", tone="neutral"),
)
INCIDENT_SEVERITY = declare(
    "incident.severity", "Severity set to {severity}", detail="reason", attempt="set the severity"
)
INCIDENT_SNOOZE = declare("incident.snooze", "Snoozed until {until}", detail="reason")
INCIDENT_WAKE = declare("incident.wake", "Snooze ended", detail="reason")
INCIDENT_COMMENT = declare("incident.comment", "Comment", tone="info", detail="text")

# `approvals` records these and the effects' events. Most are named after the state that was entered.
PLAN_FALL_BACK = declare("plan.fall_back", "Plan {plan} is falling back", tone="bad", detail="reason")
PLAN_PROPOSE = declare("plan.propose", "Plan {plan} proposed", tone="info", detail="title")
PLAN_APPROVE = declare("plan.approve", "Approval given for plan {plan}", tone="good", detail="reason")
PLAN_APPROVED = declare("plan.approved", "Plan {plan} has the approvals it needs")
PLAN_REJECT = declare("plan.reject", "Plan {plan} rejected; nothing was written", tone="bad", detail="reason")
PLAN_EXPIRED = declare("plan.expired", "Plan {plan} expired; nothing was written", detail="reason")
PLAN_SUPERSEDED = declare("plan.superseded", "Plan {plan} superseded; nothing was written", detail="reason")
PLAN_APPLIED = declare("plan.applied", "Plan {plan} applied and verified", tone="good")
PLAN_FAILED = declare("plan.failed", "Plan {plan} failed", tone="bad", detail="reason")
PLAN_RUNNING = declare("plan.running", "Plan {plan} started", on_timeline=False)
PLAN_REJECTED = declare("plan.rejected", "Plan {plan} ended as rejected", detail="reason", on_timeline=False)

EFFECT_APPLIED = declare("effect.applied", "{done} {target}", tone="good")
EFFECT_SKIPPED = declare("effect.skipped", "Not needed: {intent} {target}")
EFFECT_UNCERTAIN = declare(
    "effect.uncertain", "Sent, but not confirmed: {intent} {target}", tone="warn", detail="error"
)
EFFECT_FAILED = declare("effect.failed", "Could not {intent} {target}", tone="bad", detail="error")
EFFECT_SENDING = declare("effect.sending", "Sending: {intent} {target}", on_timeline=False)

POLICY_CHANGE = declare("policy.change", "Policy changed")

SNAPSHOT_PRUNE = declare("snapshot.prune", "Old snapshots deleted")

USER_OWNERS = declare("user.owners", "Changed the owners that they answer for")
