"""`headwater audit`: export and check the audit chain."""

import re
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from headwater.cli import COULD_NOT_TELL, FINE, PROBLEM_FOUND
from headwater.cli.home import database, home_option
from headwater.cli.output import report
from lineage.core.errors import InvalidInput
from lineage.core.times import moment, parse_time


@click.group()
def command() -> None:
    """Export and check the audit chain."""


@command.command()
@home_option
def head(home: Path | None) -> int:
    """Print the last entry's hash. Keep it outside the database, for `verify --head`."""
    with database(home):
        # Models load only once Django is set up.
        from approvals import audit

        number, digest = audit.head()
    report(f"The log ends at entry {number}." if number else "The log is empty.")
    click.echo(digest)
    return FINE


def _parse_hash(_context: click.Context, _parameter: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"[0-9a-fA-F]{64}", text.strip()):
        raise click.BadParameter("give the 64 hexadecimal characters that `headwater audit head` printed.")
    return text and text.strip().lower()


head_option = click.option(
    "--head", "known_head", metavar="HASH", callback=_parse_hash, help="An earlier head, to detect a cut tail."
)


@command.command()
@home_option
@head_option
def verify(home: Path | None, known_head: str | None) -> int:
    """Check every entry. Exits 0 if the log is intact, 1 if it is broken, 2 if it cannot tell."""
    with database(home):
        return verify_and_report(known_head)


def verify_and_report(known_head: str | None) -> int:
    # Models load only once Django is set up.
    from approvals import chain

    result = chain.verify(known_head)
    if result.outcome == "wrong_key":
        report(f"Error: {result.message}")
        return COULD_NOT_TELL
    if result.outcome == "broken":
        click.echo(f"The audit log is broken. {result.message}\nGood entries before that: {result.checked}.")
        return PROBLEM_FOUND
    click.echo(f"{result.message}\nHead: {result.head}")
    return FINE


def _parse_time(_context: click.Context, _parameter: click.Parameter, text: str | None) -> datetime | None:
    try:
        return moment(parse_time(text)) if text else None
    except InvalidInput as error:
        raise click.BadParameter(str(error)) from None


@command.command()
@home_option
@click.option("--format", type=click.Choice(["jsonl", "csv"]), default="jsonl", show_default=True)
@click.option("--since", metavar="TIME", callback=_parse_time, help="ISO 8601; UTC unless it has a zone.")
@click.option("--until", metavar="TIME", callback=_parse_time)
@click.option("--actor", metavar="NAME", default="")
@click.option("--action", metavar="START", default="", help="The start of an action, such as `plan.`.")
@click.option("--incident", metavar="NUMBER", type=click.IntRange(min=1))
def export(home: Path | None, **options: Any) -> int:
    """Print the matching entries, oldest first. The export is itself audited."""
    with database(home):
        # Models load only once Django is set up.
        from approvals import chain
        from approvals.actors import Actor, Channel
        from incidents.reports.services.audit_export import export_audit_log

        chain.require_current_key()
        exported = export_audit_log(Actor.system(Channel.CLI), **options)
        # As bytes, so that neither the locale nor the platform's line endings change them.
        sys.stdout.buffer.writelines(chunk.encode() for chunk in exported.chunks)
        sys.stdout.buffer.flush()
    return FINE
