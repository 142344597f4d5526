"""What `headwater doctor` says of Slack. It sends no message, and needs no Django."""

from collections.abc import Iterator

from incidents.integrations.slack.errors import Refused, SlackError
from incidents.integrations.slack.messages.client import call, joined_channels
from incidents.policy.environment import setting
from incidents.policy.routing import RoutingPolicy
from lineage.core.checkup import Checkup

SCOPES = {"chat:write", "commands", "users:read", "channels:read", "groups:read", "channels:history", "groups:history"}


def examine(policy: RoutingPolicy) -> Iterator[Checkup]:
    routed = list(dict.fromkeys(destination.slack for destination in policy.destinations if destination.slack))
    if not setting("SLACK_BOT_TOKEN"):
        if routed or setting("SLACK_SIGNING_SECRET") or setting("SLACK_APP_TOKEN"):
            yield Checkup("Slack", "problem", "SLACK_BOT_TOKEN is not set, so Slack posts and clicks do not work.")
        return
    for name, check in (("Slack", _check_app(routed, policy)), ("Slack clicks", _check_incoming_requests())):
        try:
            yield from check
        except SlackError as error:
            yield Checkup(name, "problem" if isinstance(error, Refused) else "down", str(error))


def _check_app(routed: list[str], policy: RoutingPolicy) -> Iterator[Checkup]:
    app = call("auth.test")
    if app["scopes"] is not None and (missing := SCOPES - {scope.strip() for scope in app["scopes"].split(",")}):
        fix = "Add them, as in the shipped manifest, and reinstall the app."
        yield Checkup("Slack", "problem", f"The app lacks the scopes {', '.join(sorted(missing))}.", fix)
        return
    yield Checkup("Slack", "ok", f"signed in to {app.get('team')} as {app.get('user')}")
    joined = joined_channels() if routed else {}
    if absent := [route for route in routed if route not in joined]:
        fix = f"Type /invite @{app.get('user')} there, or correct the policy's routing."
        yield Checkup("Slack channels", "problem", f"The app is not in {', '.join(absent)}.", fix)
    elif routed:
        yield Checkup("Slack channels", "ok", f"the app is in {', '.join(routed)}")
    if not policy.fallback.slack:
        detail = "Incidents that match no route, and DataHub outages, are not posted in Slack."
        yield Checkup("Slack channels", "note", detail, "Set routing.fallback.slack.")


def _check_incoming_requests() -> Iterator[Checkup]:
    if token := setting("SLACK_APP_TOKEN"):
        # It issues an address, which expires unused.
        call("apps.connections.open", app_token=token)
        yield Checkup("Slack clicks", "ok", "SLACK_APP_TOKEN can open Socket Mode")
    elif setting("SLACK_SIGNING_SECRET"):
        yield Checkup("Slack clicks", "ok", "SLACK_SIGNING_SECRET is set; only a request from Slack can test it")
    else:
        fix = "Set SLACK_SIGNING_SECRET, or SLACK_APP_TOKEN for Socket Mode."
        yield Checkup("Slack clicks", "problem", "Buttons and commands are refused.", fix)
