from incidents.alerts.source import AlertSource

DATAHUB = AlertSource(name="datahub", label="DataHub")
