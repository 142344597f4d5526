"""`headwater audit`: export and check the audit chain."""

import re
from pathlib import Path

import click

from headwater.cli import COULD_NOT_TELL, FINE, PROBLEM_FOUND
from headwater.cli.home import database, home_option, report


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


def _hash(_context: click.Context, _parameter: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"[0-9a-fA-F]{64}", text.strip()):
        raise click.BadParameter("give the 64 hexadecimal characters that `headwater audit head` printed.")
    return text and text.strip().lower()


@command.command()
@home_option
@click.option("--head", "known_head", metavar="HASH", callback=_hash, help="An earlier head, to detect a cut tail.")
def verify(home: Path | None, known_head: str | None) -> int:
    """Check every entry. Exits 0 if the log is intact, 1 if it is broken, 2 if it cannot tell."""
    with database(home):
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
