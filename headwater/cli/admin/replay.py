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
@click.option("--gate", is_flag=True, help="The number is that of a gate check.")
@home_option
@json_option
def command(incident: int, gate: bool, home: Path | None, as_json: bool) -> int:
    """Recompute each diagnosis of INCIDENT (its number) from its stored snapshot and policy, and compare.

    Asks no catalog. Exits 0 if all are identical, 1 if one differs, 2 if there is none.
    """
    with database(home):
        # Models load only once Django is set up.
        from incidents.diagnosis.services.replay import replay, replay_check

        replays = [replay_check(incident)] if gate else replay(incident)
    for replayed in replays:
        if as_json:
            facts = msgspec.to_builtins(replayed)
            ids = {"check": facts.pop("id")} if gate else {"incident": incident, "diagnosis": facts.pop("id")}
            print_json({**ids, "identical": not replayed.differences, **facts})
            continue
        outcome = "DIFFERS" if replayed.differences else "identical"
        noun = "Check" if gate else "Diagnosis"
        click.echo(f"{noun} of {replayed.at} ({replayed.verdict}, snapshot {replayed.snapshot[:12]}): {outcome}.")
        for difference in replayed.differences:
            click.echo(f"  {printable(difference)}")
    return PROBLEM_FOUND if any(replayed.differences for replayed in replays) else FINE
