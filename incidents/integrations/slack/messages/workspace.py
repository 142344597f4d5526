"""Which workspace is ours: the one that issued the bot token. Slack is asked once, so that a click needs no call."""

import msgspec

from approvals.canonical import storable
from approvals.signing import hash_secret
from incidents.integrations.slack.errors import Refused
from incidents.integrations.slack.messages.client import call
from incidents.integrations.slack.messages.pauses import calling_slack
from incidents.models import Cursor
from incidents.policy.environment import setting
from incidents.policy.slack import SlackPolicy

CURSOR_NAME = "slack:workspace"


class Workspace(msgspec.Struct, frozen=True):
    token_hash: str
    name: str
    # Its own, and that of its Enterprise Grid organisation.
    ids: list[str]

    def teams(self, policy: SlackPolicy) -> set[str]:
        """The ids of the workspaces whose members may act."""
        return {*self.ids, *policy.workspaces}


def last_known_workspace() -> Workspace | None:
    cursor = Cursor.objects.filter(name=CURSOR_NAME).first()
    return msgspec.convert(cursor.value, Workspace) if cursor else None


def workspace() -> Workspace:
    """Raises Refused or NotYet."""
    if not (token := setting("SLACK_BOT_TOKEN")):
        raise Refused("not_authed")
    current = last_known_workspace()
    if current is None or current.token_hash != hash_secret(token):
        with calling_slack():
            identity = call("auth.test")
        ids = [identity[name] for name in ("team_id", "enterprise_id") if identity.get(name)]
        current = Workspace(hash_secret(token), identity.get("team", ""), ids)
        Cursor.objects.update_or_create({"value": storable(current)}, name=CURSOR_NAME)
    return current
