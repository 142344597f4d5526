"""The events of the Slack integration."""

from incidents.events import declare

SLACK_POST = declare("slack.post", "Posted in Slack", detail="summary")
SLACK_UPDATE = declare("slack.update", "Slack brought up to date", detail="summary")
SLACK_FAIL = declare("slack.fail", "Could not tell Slack", tone="bad", detail="reason")
SLACK_LINK = declare("slack.link", "Slack account linked")
SLACK_UNLINK = declare("slack.unlink", "Slack account unlinked")
