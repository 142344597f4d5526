"""The events of reminders."""

from incidents.events import declare

PLAN_REMIND = declare("plan.remind", "Reminder due for plan {plan}", tone="warn", detail="summary")
PLAN_ESCALATE = declare("plan.escalate", "Plan {plan} escalated to the backup", tone="warn", detail="summary")
