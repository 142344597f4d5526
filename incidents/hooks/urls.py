from incidents.alerts import hooks as alert_hooks
from incidents.integrations.dbt import hooks as dbt_hooks
from incidents.integrations.pagerduty import hooks as pagerduty_hooks
from incidents.integrations.slack import hooks as slack_hooks

app_name = "hooks"

urlpatterns = [*pagerduty_hooks.urlpatterns, *slack_hooks.urlpatterns, *dbt_hooks.urlpatterns, *alert_hooks.urlpatterns]
