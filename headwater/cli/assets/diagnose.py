"""`headwater diagnose`: read-only, and needs only a catalog."""

import click

from headwater.cli import COULD_NOT_TELL, FINE, PROBLEM_FOUND
from headwater.cli.assets.each_asset import assets_argument, for_each_asset
from headwater.cli.output import json_option
from lineage.core.complaints import HELP, check_complaint
from lineage.core.times import moment, parse_time
from lineage.diagnosis.result import Diagnosis
from lineage.gateways.datahub.graph.crawl import Progress
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.reports.diagnosis import print_diagnosis
from lineage.reports.phrases import complaint_sentence
from lineage.reports.terminal import printable

EXIT_CODES = {"healthy": FINE, "cause_found": PROBLEM_FOUND, "inconclusive": COULD_NOT_TELL}


@click.command()
@assets_argument
@click.option("--column", metavar="C", help="The column that looks wrong.")
@click.option("--at", "when", metavar="TIME", help="Diagnose as of this time (ISO 8601; UTC unless it has a zone).")
@click.option("--since", metavar="DAY", help=HELP["since"])
@click.option("--until", metavar="DAY", help=HELP["until"])
@click.option("--expected", metavar="TOTAL", help=HELP["expected"])
@click.option("--direction", metavar="low|high", help=HELP["direction"])
@json_option
def command(
    assets: tuple[str, ...], column: str | None, when: str | None, as_json: bool, **complaint_options: str | None
) -> int:
    """Find the cause of a problem in each ASSET: a URN, DataHub URL, table name, dbt id or dag.task.

    Writes nothing. Exits 0 if healthy, 1 if a cause was found, 2 if it could not tell.
    """

    def examine(investigator: Investigator, urn: str, now: int, on_progress: Progress) -> Diagnosis:
        at = now if when is None else parse_time(when)
        complaint = check_complaint(column=column, today=moment(at).date(), **complaint_options)
        if complaint is not None and not as_json:
            click.echo(printable(f"Complaint: {complaint_sentence(complaint, column)}"), err=True)
        return investigator.diagnose(urn, at=at, column=column, complaint=complaint, progress=on_progress)[1]

    return for_each_asset(
        assets,
        examine,
        show=print_diagnosis,
        exit_code=lambda diagnosis: EXIT_CODES[diagnosis.verdict],
        as_json=as_json,
    )
