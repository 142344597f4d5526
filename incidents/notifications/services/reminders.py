"""Plans that wait. A reminder or an escalation is an audit entry, which each channel then delivers."""

from datetime import datetime

from django.db.models import Exists, OuterRef, Q, QuerySet, Value
from django.db.models.fields import CharField
from django.db.models.functions import Coalesce, Concat
from django.utils import timezone

from approvals import audit
from approvals.actors import Actor
from approvals.models import Plan, PlanState
from incidents.models import Incident
from incidents.models.incidents import KEY_PREFIX, incident_id
from incidents.models.mail import Reminder
from incidents.notifications.events import PLAN_ESCALATE, PLAN_REMIND
from incidents.notifications.services.routing import Audience, backup_audience
from incidents.policy.routing import RoutingPolicy
from lineage.core.times import millis, span

SYSTEM = Actor.system()
MAX_PLANS_PER_SWEEP = 200


def remind(policy: RoutingPolicy) -> None:
    """Costs one query while nothing is due. Reminders missed during a snooze or downtime become a single one."""
    now = timezone.now()
    due = _plans_due(policy, now).order_by("pk")
    if not due.exists():
        return
    with audit.atomic():
        for plan in due.select_for_update(skip_locked=True, no_key=True, of=["self"])[:MAX_PLANS_PER_SWEEP]:
            _remind_or_escalate(policy, plan, now)


def _plans_due(policy: RoutingPolicy, now: datetime) -> QuerySet[Plan]:
    snoozed = Incident.objects.filter(snoozed_until__gt=now)
    topics = snoozed.annotate(topic=Concat(Value(KEY_PREFIX), "pk", output_field=CharField()))
    waiting = Plan.objects.filter(state=PlanState.PENDING, expires_at__gt=now, topic__startswith=KEY_PREFIX)
    reminder = Q(given__lt=policy.reminders, last__lte=now - policy.remind_every)
    escalation = Q(reminder__escalated_at=None, created_at__lte=now - policy.escalate_after)
    return (
        waiting.alias(given=Coalesce("reminder__count", 0), last=Coalesce("reminder__reminded_at", "created_at"))
        .filter(reminder | escalation)
        .exclude(Exists(topics.filter(topic=OuterRef("topic"))))
    )


def _remind_or_escalate(policy: RoutingPolicy, plan: Plan, now: datetime) -> None:
    # Read again under the plan's lock: another sweep may have finished since the query began.
    reminder, _ = Reminder.objects.get_or_create(plan=plan)
    after = {"summary": f"Plan {plan.pk} has waited {span(millis(now - plan.created_at))} for approval."}
    if reminder.count < policy.reminders and (reminder.reminded_at or plan.created_at) <= now - policy.remind_every:
        reminder.count = reminder.count + 1
        reminder.reminded_at = now
        audit.record(SYSTEM, PLAN_REMIND, plan.key, topic=plan.topic, after={**after, "number": reminder.count})
    if reminder.escalated_at is None and plan.created_at <= now - policy.escalate_after:
        reminder.escalated_at = now
        incident = Incident.objects.filter(pk=incident_id(plan.topic) or 0).first()
        if incident and backup_audience(policy, incident) != Audience():
            audit.record(SYSTEM, PLAN_ESCALATE, plan.key, topic=plan.topic, after=after)
    reminder.save()
