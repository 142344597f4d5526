"""Reading what was posted for an alert source that declares a `parse` function."""

from collections.abc import Callable

from approvals.errors import Invalid
from approvals.leases import Lease
from incidents.alerts.intake.pipeline_reports import sender_of
from incidents.alerts.services.deliveries import read_delivery
from incidents.alerts.services.receiving import receive_alerts
from incidents.models import Delivery
from incidents.registry import ALERT_SOURCES


def read_webhook(lease: Lease) -> None:
    """If `parse` raises, the delivery is kept and shown in the inbox with the error."""
    read_delivery(lease, _parse)


def _parse(delivery: Delivery) -> Callable[[], object]:
    parsers = {source.name: source.parse for source in ALERT_SOURCES}
    parse = parsers.get(delivery.source)
    if parse is None:
        raise Invalid(f"This release has no parser for alerts from {delivery.source}.")
    alerts = parse(bytes(delivery.body))

    def store_alerts() -> dict[str, int]:
        receive_alerts(sender_of(delivery), delivery.source, alerts)
        return {"alerts": len(alerts)}

    return store_alerts
