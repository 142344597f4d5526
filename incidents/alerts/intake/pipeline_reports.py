"""Helpers for reading dbt and OpenLineage reports. Only workers import this."""

import re
from datetime import datetime

from approvals.actors import Actor, Channel
from approvals.models import User
from incidents.models import Delivery
from lineage.core.times import millis, moment
from lineage.gateways.datahub.signals.assertions import kind_tested_by
from lineage.gateways.datahub.signals.runs import ROW_VALUES

# Not a signal: a check that could not run says nothing about the data.
CHECK_ERROR = "check_error"
MAX_ERROR_LENGTH_READ = 2000
MAX_ERROR_LENGTH_KEPT = 1000
NAME = r"""(?:"[\w$.]+"|'[\w$.]+'|`[\w$.-]+`)"""
WORDS_BEFORE_A_NAME = (
    "column|relation|table|view|schema|database|object|identifier|constraint|function|bindings|role|named?"
)
# Quoted text is taken for a value, unless the word before it says that it is a name.
QUOTED = re.compile(
    rf"""(\b(?:{WORDS_BEFORE_A_NAME}):? {NAME}(?:(?:\.|, ){NAME})*)|(?<!\w)(['"])(?s:.*?)(?:\2(?!\w)|\Z)""", re.I
)
# After these come rows, or a value without quotes.
ROWS = re.compile(
    r"(\b(?:row values|original line|detail|context|raw line):|failing row contains)(?s:.*)"
    r"|(\b(?:values?|input|string|date|timestamp|literal|key|record|row):|\b(?:value|key) (?=is\b|[-+\d])).*",
    re.I,
)
# A key's value may hold brackets of its own.
KEY = re.compile(r"(?<=\)=\().*(?=\))")
COLOURS = re.compile(r"\x1b\[[\d;]*m")


def without_values(error: str) -> str:
    """Removes data values from an error message, since databases quote the offending row."""
    text = KEY.sub("…", COLOURS.sub("", error[:MAX_ERROR_LENGTH_READ]))
    text = QUOTED.sub(lambda match: match[1] or f"{match[2]}…{match[2]}", text)
    text = ROWS.sub(lambda match: f"{(match[1] or match[2]).rstrip()} …", text)
    return ROW_VALUES.sub("…", text).strip()[:MAX_ERROR_LENGTH_KEPT]


def kind_of_check(name: str, column: str) -> str:
    """The kind of signal that this check would have if DataHub had ingested it."""
    return kind_tested_by([], name[:200], column or None).value


def link(*candidates: object) -> str:
    """The first candidate that is an HTTP address, or an empty string."""
    urls = (candidate for candidate in candidates if isinstance(candidate, str) and len(candidate) <= 2000)
    return next((url for url in urls if url.lower().startswith(("http://", "https://"))), "")


def no_later(at: datetime | None, received: datetime) -> datetime:
    """Caps a time at the time of receipt. A pass dated in the future would silence all failures until then."""
    return moment(min(millis(at or received), millis(received)))


def sender_of(delivery: Delivery) -> Actor:
    user = User.objects.filter(pk=delivery.user_id).first() if delivery.user_id else None
    return Actor(name=delivery.sender, channel=Channel.API, user=user, signed_in=True)
