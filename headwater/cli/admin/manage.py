"""`headwater manage`: Django's commands, on an installation's database."""

import os
from pathlib import Path

import click
from django.core.management import ManagementUtility

from headwater.cli.home import database, home_option

# These work in a fresh clone, where there is no database to open.
NEED_NO_DATABASE = {"check", "collectstatic", "findstatic", "help", "makemigrations", "spectacular", "version"}


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": []})
@home_option
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(home: Path | None, arguments: tuple[str, ...]) -> None:
    """Run one of Django's commands."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "headwater.settings"
    utility = ManagementUtility(["headwater manage", *arguments])
    name = arguments[0] if arguments else "help"
    if name in NEED_NO_DATABASE or {"-h", "--help", "--version"} & set(arguments):
        utility.execute()
        return
    with database(home, create=name == "migrate"):
        utility.execute()
