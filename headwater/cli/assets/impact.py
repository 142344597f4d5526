"""`headwater impact`: read-only, and needs only a catalog."""

import click

from headwater.cli import COULD_NOT_TELL, FINE
from headwater.cli.assets.each_asset import assets_argument, for_each_asset
from headwater.cli.output import json_option
from lineage.gateways.datahub.graph.crawl import Progress
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.recalls.blast_radius import map_impact
from lineage.impact.result import Impact
from lineage.reports.impact import print_impact


@click.command()
@assets_argument
@click.option("--column", metavar="C", help="Follow only this column.")
@json_option
def command(assets: tuple[str, ...], column: str | None, as_json: bool) -> int:
    """List everything that bad data in each ASSET would reach, by owner and severity.

    Writes nothing. Exits 0, or 2 if the list is incomplete.
    """

    def examine(investigator: Investigator, urn: str, now: int, on_progress: Progress) -> Impact:
        return map_impact(investigator.catalog, investigator.policy, urn, at=now, column=column, progress=on_progress)

    return for_each_asset(
        assets,
        examine,
        show=print_impact,
        exit_code=lambda impact: FINE if impact.complete else COULD_NOT_TELL,
        as_json=as_json,
    )
