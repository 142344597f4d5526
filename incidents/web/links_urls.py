from django.urls import path

from incidents.web import links

urlpatterns = [
    path("account/slack/", links.slack_accounts, name="slack_accounts"),
    # This address is sent to Slack.
    path("account/slack/link/<secret>/", links.link_slack, name="link_slack"),
    path("account/slack/unlink/", links.unlink_slack, name="unlink_slack"),
]
