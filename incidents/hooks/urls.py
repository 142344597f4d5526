from incidents.hooks import pagerduty, slack, sources

app_name = "hooks"

urlpatterns = [*pagerduty.urlpatterns, *slack.urlpatterns, *sources.urlpatterns]
