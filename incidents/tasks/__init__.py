from incidents.tasks import alerts, diagnosis, fixes, mail, pagerduty, plans, recalls, slack, sources, sweep, watches

__all__ = [
    "alerts",
    "diagnosis",
    "fixes",
    "mail",
    "pagerduty",
    "plans",
    "recalls",
    "slack",
    "sources",
    "sweep",
    "watches",
]
