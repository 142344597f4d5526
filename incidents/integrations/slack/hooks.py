"""Where Slack approvals, other button clicks and /headwater commands arrive. Socket Mode calls the same handlers.

A click on Approve takes this path:

1. `actions` (POST /hooks/slack/actions/) verifies Slack's signature.
2. `on_interaction` stores the click, and answers within the three seconds that Slack allows.
3. A worker runs `messages.answers.answer`, which calls `services.actions.carry_out`.
4. That finds the linked user and calls `approvals.decisions.approve`, as the plan's own page does.
"""

import hmac
import re
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from approvals.actors import Channel
from approvals.errors import Invalid
from incidents.hooks.refusals import audit_bad_signature
from incidents.integrations.slack.intake.payloads import Malformed, read_command, read_interaction, read_json
from incidents.integrations.slack.messages.answers import private
from incidents.integrations.slack.messages.dialogs import open_dialog
from incidents.integrations.slack.services.requests import Outcome, answer_later, close, store
from incidents.policy.environment import setting
from lineage.reports.phrases import complaint_sentence

Answer = dict[str, Any] | None
MAX_CLOCK_SKEW_SECONDS = 300
HELP = """/headwater ASSET [COLUMN]: raise an alert, and hear what caused it
/headwater diagnose ASSET [COLUMN]: the same
/headwater diagnose ASSET COLUMN was 452k last week, I expected 565k: the same, saying what is wrong
/headwater diagnose NUMBER: diagnose that incident again
/headwater status [NUMBER or ASSET]: what is open
/headwater link, /headwater unlink: your Headwater account, which all of these need
Name an asset by URN, DataHub URL, table name, dbt id or dag.task.
Give days as yesterday, last week, last 7 days, since 2026-03-01, or 2026-03-01 to 2026-03-07."""


def on_command(payload: object) -> Answer:
    """Stores a /headwater command for a worker, and returns the immediate reply. Raises Malformed."""
    try:
        command = read_command(payload)
    except Malformed:
        raise
    except Invalid as error:
        return private(Outcome(f"{error}\n\n{HELP}"))
    if command is None:
        return private(Outcome(HELP))
    if store(command) is None:
        return None
    if not command.asset or command.verb == "status":
        return private(Outcome("One moment…"))
    lines = [f"Looking into {command.asset}…"]
    if command.complaint is not None:
        lines.append(f"Understood as: {complaint_sentence(command.complaint, command.column)}")
    return private(Outcome("\n".join(lines)))


def on_interaction(payload: object) -> Answer:
    """Stores a button click or a submitted dialog. Raises Malformed. The empty answer also closes a dialog."""
    click = read_interaction(payload)
    if click is None:
        return None
    opens_dialog = bool(click.trigger)
    row = store(click, answer=not opens_dialog)
    if row and opens_dialog:
        if open_dialog(click):
            # The decision arrives as a new request, when the dialog is submitted.
            close(row.pk)
        else:
            answer_later(row)
    return None


@csrf_exempt
@require_POST
def commands(request: HttpRequest) -> HttpResponse:
    return _serve(request, on_command)


@csrf_exempt
@require_POST
def actions(request: HttpRequest) -> HttpResponse:
    return _serve(request, lambda form: on_interaction(read_json(form.get("payload", ""))))


def _serve(request: HttpRequest, handle: Callable[[dict[str, str]], Answer]) -> HttpResponse:
    try:
        body = request.body
    except RequestDataTooBig:
        return _error(413, "too_large", f"The body is over {settings.DATA_UPLOAD_MAX_MEMORY_SIZE:,} bytes.")
    # Slack's test of our certificate, which it does not sign.
    if b"ssl_check=1" in body.split(b"&"):
        return HttpResponse()
    if problem := _why_not_authentic(request, body):
        audit_bad_signature(Channel.SLACK, problem)
        return _error(401, "not_signed_in", problem)
    try:
        answer = handle(dict(parse_qsl(body.decode(errors="replace"))))
    except Malformed as error:
        return _error(error.status, error.code, str(error))
    return JsonResponse(answer) if answer else HttpResponse()


def _why_not_authentic(request: HttpRequest, body: bytes) -> str:
    if not (secret := setting("SLACK_SIGNING_SECRET")):
        return "SLACK_SIGNING_SECRET is not set, so no request can be verified."
    stamp = request.headers.get("X-Slack-Request-Timestamp", "")
    if not re.fullmatch("[0-9]{1,12}", stamp) or abs(time.time() - int(stamp)) > MAX_CLOCK_SKEW_SECONDS:
        return (
            f"X-Slack-Request-Timestamp is missing, or more than {MAX_CLOCK_SKEW_SECONDS} s from this server's clock."
        )
    expected = "v0=" + hmac.new(secret.encode(), f"v0:{stamp}:".encode() + body, "sha256").hexdigest()
    given = request.headers.get("X-Slack-Signature", "").encode(errors="replace")
    return "" if hmac.compare_digest(expected.encode(), given) else "X-Slack-Signature does not match."


def _error(status: int, code: str, message: str) -> HttpResponse:
    return JsonResponse({"error": {"code": code, "message": message}}, status=status)


urlpatterns = [
    path("slack/commands/", commands, name="slack_commands"),
    path("slack/actions/", actions, name="slack_actions"),
]
