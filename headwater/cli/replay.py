"""`headwater replay`: show that a stored verdict follows from its snapshot."""

from pathlib import Path

import click
import msgspec

from headwater.cli import FINE, PROBLEM_FOUND
from headwater.cli.home import database, home_option
from headwater.cli.output import json_option, print_json
from lineage.reports.terminal import printable


@click.command()
@click.argument("incident", type=click.IntRange(min=0))
@home_option
@json_option
def command(incident: int, home: Path | None, as_json: bool) -> int:
    """Recompute each diagnosis of INCIDENT (its number) from its stored snapshot and policy, and compare.

    Asks no catalog. Exits 0 if all are identical, 1 if one differs, 2 if there is none.
    """
    with database(home):
        # Models load only once Django is set up.
        from incidents.services.replay import replay

        replays = replay(incident)
    for one in replays:
        if as_json:
            print_json({"incident": incident, "identical": not one.differences, **msgspec.to_builtins(one)})
            continue
        outcome = "DIFFERS" if one.differences else "identical"
        click.echo(f"Diagnosis of {one.at} ({one.verdict}, snapshot {one.snapshot[:12]}): {outcome}.")
        for difference in one.differences:
            click.echo(f"  {printable(difference)}")
    return PROBLEM_FOUND if any(one.differences for one in replays) else FINE
