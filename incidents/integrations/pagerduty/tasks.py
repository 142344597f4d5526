from approvals.tasks import declare

TELL_PAGERDUTY = declare(
    "headwater.tell_pagerduty",
    queue="messages",
    function="incidents.integrations.pagerduty.messages.paging.tell",
    give_up="incidents.integrations.pagerduty.messages.paging.give_up",
)
READ_PAGERDUTY = declare(
    "headwater.read_pagerduty",
    queue="read",
    function="incidents.integrations.pagerduty.intake.webhooks.read_webhook",
    give_up="incidents.alerts.services.deliveries.give_up",
)
