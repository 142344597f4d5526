"""`headwater restore`: from a backup to a database that this release can run on."""

import os
from pathlib import Path

import click
from django.core.management import call_command

from headwater.cli.audit import head_option, verified
from headwater.cli.home import database, home_option, report
from headwater.local import dumps
from headwater.local.errors import SetupError
from headwater.local.home import Home

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("file", type=FILE)
@click.option("--keys", type=FILE, help="The keys.json of the home that the backup came from.")
@head_option
@home_option
def command(file: Path, keys: Path | None, known_head: str | None, home: Path | None) -> int:
    """Load FILE into a new home or an empty DATABASE_URL, migrate it, and verify its audit log.

    Exits 0 if the log is intact, 1 if it is broken, 2 if nothing was restored or the key is another.
    """
    dumps.require_dump(file)
    folder = Home(home) if home else Home.default("up")
    if keys:
        folder.adopt_keys(keys)
    elif not (os.environ.get("HEADWATER_AUDIT_KEY") or folder.keys()):
        raise SetupError("The audit log verifies only with its own key. Give --keys, or set HEADWATER_AUDIT_KEY.")
    with database(folder.path, create=True):
        dumps.restore(os.environ["DATABASE_URL"], file)
        call_command("migrate", interactive=False, verbosity=0)
        report(f"Restored {file}.")
        return verified(known_head)
