from incidents.alerts.source import AlertSource

PAGERDUTY = AlertSource(name="pagerduty", label="PagerDuty")
