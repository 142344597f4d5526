from approvals.tasks import declare
from incidents.core.tasks import WAITS_OUT_OUTAGES
from lineage.core.errors import CatalogUnavailable

TRIAGE = declare(
    "headwater.triage",
    queue="read",
    function="incidents.alerts.services.triage.triage",
    give_up="incidents.alerts.services.triage.give_up",
    retry_on=(CatalogUnavailable,),
    around=WAITS_OUT_OUTAGES,
    blocks_others=True,
)
# If it fails, the sweep asks again.
TRACE_SUSPECTS = declare(
    "headwater.trace_suspects",
    queue="read",
    function="incidents.alerts.services.triage.trace_suspects",
    retry_on=(CatalogUnavailable,),
    around=WAITS_OUT_OUTAGES,
    # A sound asset is a suspect too, if it shared a batch with one that killed the worker.
    blocks_others=True,
)
ANNOUNCE_INBOX = declare(
    "headwater.announce_inbox", queue="messages", function="incidents.alerts.services.inbox_notices.announce"
)
WATCH_OUTAGE = declare(
    "headwater.watch_outage", queue="read", function="incidents.alerts.services.outages.watch_outage"
)
RUN_WATCH = declare(
    "headwater.run_watch",
    queue="read",
    function="incidents.alerts.services.watch_runs.run_watch",
    give_up="incidents.alerts.services.watches.record_failure",
    retry_on=(CatalogUnavailable,),
    around=WAITS_OUT_OUTAGES,
    attempts=3,
)
READ_WEBHOOK = declare(
    "headwater.read_webhook",
    queue="read",
    function="incidents.alerts.intake.webhooks.read_webhook",
    give_up="incidents.alerts.services.deliveries.give_up",
)
