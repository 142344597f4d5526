"""`headwater diagnose`: read-only, and needs only a catalog."""

import time

import click
import msgspec
from rich.console import Console

from headwater.cli import COULD_NOT_TELL, FINE, PROBLEM_FOUND
from headwater.cli.output import json_option, print_failure, print_json, progress
from incidents.policy import load_policy
from incidents.policy.investigating import investigator
from lineage.core.errors import LineageError
from lineage.core.times import parse_time
from lineage.gateways.datahub.resolve import resolve
from lineage.gateways.memory import Memory
from lineage.reports.terminal import print_diagnosis, printable

EXIT_CODES = {"healthy": FINE, "cause_found": PROBLEM_FOUND, "inconclusive": COULD_NOT_TELL}


@click.command()
@click.argument("assets", metavar="ASSET...", nargs=-1, required=True)
@click.option("--column", metavar="C", help="The column that looks wrong.")
@click.option("--at", "when", metavar="TIME", help="Diagnose as of this time (ISO 8601; UTC unless it has a zone).")
@json_option
def command(assets: tuple[str, ...], column: str | None, when: str | None, as_json: bool) -> int:
    """Find the cause of a problem in each ASSET: a URN, DataHub URL, table name, dbt id or dag.task.

    Writes nothing. Exits 0 if healthy, 1 if a cause was found, 2 if it could not tell.
    """
    now, memory, codes = time.time_ns() // 1_000_000, Memory(), []
    for given in assets:
        try:
            at = now if when is None else parse_time(when)
            with progress(given) as say, investigator(load_policy(), memory) as reader:
                urn, note = msgspec.structs.astuple(resolve(reader.catalog, given))
                _, diagnosis = reader.diagnose(urn, at=at, column=column, progress=say)
        except LineageError as error:
            print_failure(given, error, as_json=as_json)
            codes.append(COULD_NOT_TELL)
            continue
        if note:
            click.echo(printable(note), err=True)
        if as_json:
            print_json(diagnosis.as_json() | {"given": given, "resolved_as": note})
        else:
            print_diagnosis(Console(highlight=False), diagnosis)
        codes.append(EXIT_CODES[diagnosis.verdict])
    return max(codes)
