from incidents.alerts.source import AlertSource

SLACK = AlertSource(name="slack", label="Slack")
