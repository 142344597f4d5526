from incidents.alerts.source import AlertSource

OPENLINEAGE = AlertSource(name="openlineage", label="OpenLineage")
