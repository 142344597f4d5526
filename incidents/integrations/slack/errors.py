"""The ways in which a call to Slack fails. Each says whether to try again."""

MAX_WAIT_SECONDS = 3600
BAD_TOKEN = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
ADVICE = {
    "channel_not_found": "Check the channel in the policy's routing, and invite the app if it is private.",
    "not_in_channel": "Invite the app to the channel.",
    "is_archived": "Route to a channel that is not archived.",
    "missing_scope": "Give the app the scopes in the shipped manifest, and reinstall it.",
    **dict.fromkeys(BAD_TOKEN, "Check the token."),
}


class SlackError(Exception):
    code = "slack_failed"


class Refused(SlackError):
    """Slack did nothing, and would refuse the same call again."""

    def __init__(self, error: str) -> None:
        super().__init__(f"Slack answered {error}. {ADVICE.get(error, '')}".strip())
        self.error = error


class Throttled(SlackError):
    """Slack did nothing, and asks for a pause before the next call."""

    def __init__(self, retry_after: object) -> None:
        text = str(retry_after)
        self.seconds = max(1, min(int(text[:9]), MAX_WAIT_SECONDS)) if text.isdecimal() else 30
        super().__init__(f"Slack asked for a pause of {self.seconds} s.")


class Unanswered(SlackError):
    """No answer came, so Slack may or may not have carried out the call."""
