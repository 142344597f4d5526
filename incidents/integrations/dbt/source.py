from incidents.alerts.source import AlertSource

DBT = AlertSource(name="dbt", label="dbt")
