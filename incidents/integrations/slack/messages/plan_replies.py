"""A plan as a reply: what it would change, and the buttons that quote its digest."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Count, Min, TextField
from django.db.models.functions import MD5, Cast

from approvals.decisions import missing_approvals
from approvals.models import Plan, PlanState, Verdict
from incidents.integrations.slack.messages import blocks
from incidents.integrations.slack.messages.blocks import Block, Message, button, plain, section, short
from incidents.integrations.slack.messages.heads import moment
from incidents.integrations.slack.services.requests import WITH_REASON
from incidents.models.titles import display_name
from incidents.policy.slack import SlackPolicy

# Slack also refuses a message whose blocks have about 13,000 characters in all.
MAX_CHANGES = 8
ROOM_FOR_CHANGES = 7200
MAX_TARGETS = 5
# Fields of an effect's content that are there for the executor.
HIDDEN_FIELDS = {
    "urn",
    "finding",
    "folder",
    "definition",
    "checksum",
    "discarded_checksum",
    "created",
    "files",
    "assets",
}
# Those whose every line matters to an approver, and prose that the plan's page has in full.
CODE = ("statements", "arguments", "diff")
PROSE = ("text", "body", "description")
STATE_SENTENCES = {
    "approved": "Approved, and about to run.",
    "running": "Approved, and running.",
    "applied": "Applied, and read back.",
    "failed": "Failed. Its page shows which changes landed.",
    "rejected": "Rejected. Nothing was written.",
    "expired": "Expired. Nothing was written.",
    "superseded": "Superseded. Nothing was written.",
}


def plan_reply(plan: Plan, policy: SlackPolicy) -> Message:
    title = f"Plan {plan.pk} ({plan.kind}): {plan.title}"
    state = plan.shown_state
    status = STATE_SENTENCES.get(state) or f"Waits for approval by {_approvers(plan)}, until {moment(plan.expires_at)}."
    lines = [f"{status} {short(plan.reason, 300) if state != PlanState.REJECTED else ''}".strip()]
    for decision in plan.decisions.all()[:10]:
        verdict = "Approved" if decision.decision == Verdict.APPROVE else "Rejected"
        lines.append(f"{verdict} by {decision.actor}{decision.reason and f': {short(decision.reason, 300)}'}")
    body = [
        section(f"{short(title, 300)}\n{plan.summary}", 1500),
        *_changes(plan),
        section("\n".join(lines), 1500),
        blocks.links({f"Read the whole plan (digest {plan.digest[:12]})": f"/plans/{plan.pk}/"}),
    ]
    if state == PlanState.PENDING and plan.kind not in policy.web_only:
        body.append(_buttons(plan))
    is_over = plan.state not in (PlanState.PENDING, PlanState.APPROVED, PlanState.RUNNING)
    return Message(f"{status} {title}", body, final=is_over)


def _approvers(plan: Plan) -> str:
    return " and ".join(f"{count} {role}" for role, count in sorted(missing_approvals(plan).items())) or "an approver"


def _buttons(plan: Plan) -> Block:
    value = f"{plan.pk}:{plan.digest}"
    warning = f"All of its changes will be made, {plan.effect_count:,} at most. Its page shows each of them in full."
    confirm = {
        "title": plain(f"Approve plan {plan.pk}?", 100),
        "text": plain(warning, blocks.CONFIRMATION_LIMIT),
        "confirm": plain("Approve", 30),
        "deny": plain("Cancel", 30),
    }
    return blocks.actions(
        button("Approve", "approve", value, style="primary", confirm=confirm),
        button("Reject…", f"reject{WITH_REASON}", value, style="danger"),
        button("Approve with a note…", f"approve{WITH_REASON}", value),
    )


def _changes(plan: Plan) -> Iterator[Block]:
    """Effects that make the same change to many targets share one block."""
    effects = plan.effects.annotate(same=MD5(Cast("content", TextField())))
    grouped = effects.order_by().values("type", "fallback", "same").annotate(count=Count("pk"), first=Min("position"))
    groups = list(grouped.order_by("first")[:MAX_CHANGES])
    for group in groups:
        identical = effects.filter(type=group["type"], fallback=group["fallback"], same=group["same"])
        listed = list(identical.order_by("position")[:MAX_TARGETS])
        targets = ", ".join(short(display_name(effect.target), 100) for effect in listed)
        more = f" and {group['count'] - len(listed):,} more" if group["count"] > len(listed) else ""
        when = "Only if the plan fails: " if group["fallback"] else ""
        what = group["type"].replace("_", " ") + (f" ({group['count']:,} targets)" if group["count"] > 1 else "")
        lines = [f"• {when}{what}: {targets}{more}", *_content_lines(listed[0].content)]
        yield section("\n".join(lines), min(ROOM_FOR_CHANGES // len(groups), blocks.SECTION_LIMIT))
    if hidden := plan.effect_count - sum(group["count"] for group in groups):
        yield section(f"{hidden:,} more change{'s are' if hidden > 1 else ' is'} shown only on the plan's page.")


def _content_lines(content: dict[str, Any]) -> Iterator[str]:
    """Short fields come first, so that they survive if the text is cut."""
    for name in sorted(content.keys() - HIDDEN_FIELDS, key=lambda name: (name in PROSE, name in CODE, name)):
        value = content[name]
        if value in ("", None, [], {}):
            continue
        parts = list(map(str, value)) if isinstance(value, list) else [str(value)]
        if name in CODE:
            yield f"    {name}:"
            yield from (f"    | {line}" for part in parts for line in part.splitlines())
        else:
            yield f"    {name.replace('_', ' ')}: {short(', '.join(parts), 160)}"
