"""`headwater trust`: read-only, and needs only a catalog."""

from collections.abc import Sequence

import click

from headwater.cli import COULD_NOT_TELL, FINE
from headwater.cli.assets.each_asset import assets_argument, print_result
from headwater.cli.output import json_option, print_failure, progress, report
from headwater.project.embedded import catalog_for_reading
from incidents.policy import load_policy
from lineage.core.errors import LineageError
from lineage.core.times import now
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.search.resolve import resolution_note
from lineage.gateways.datahub.search.resolve_many import resolve_many
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.datahub.snapshots.trust import Reach
from lineage.gateways.diagnosis.memory import Memory
from lineage.gateways.trust import grade_assets
from lineage.reports.trust import print_trust
from lineage.trust.result import Trust


@click.command()
@assets_argument
@click.option("--max-hops", type=click.IntRange(min=1), metavar="N", help="Go no further upstream than this.")
@click.option("--no-jobs", is_flag=True, help="Leave out jobs, and what is reached only through them.")
@click.option("--no-siblings", is_flag=True, help="Count a dbt node and its table as two assets.")
@json_option
def command(assets: tuple[str, ...], max_hops: int | None, no_jobs: bool, no_siblings: bool, as_json: bool) -> int:
    """Grade each ASSET from A to F, by the owners, descriptions and health of everything upstream of it.

    Writes nothing. Exits 0 whatever the grade, or 2 if the walk was cut off other than by --max-hops.
    """
    try:
        with catalog_for_reading(report):
            outcomes = grade_named(assets, Reach(max_hops=max_hops, jobs=not no_jobs, siblings=not no_siblings))
    except LineageError as error:
        outcomes = dict.fromkeys(assets, error)
    codes = []
    for given in assets:
        if isinstance(outcome := outcomes[given], LineageError):
            print_failure(given, outcome, as_json=as_json)
            codes.append(COULD_NOT_TELL)
            continue
        urn, trust = outcome
        typed = given.strip()
        note = resolution_note(typed, urn, folded=typed not in urn and typed.casefold() in urn.casefold())
        print_result(given, note, trust, print_trust, as_json=as_json)
        codes.append(FINE if trust.complete else COULD_NOT_TELL)
    return max(codes)


def grade_named(names: Sequence[str], reach: Reach) -> dict[str, tuple[str, Trust] | LineageError]:
    """By name: the URN that it means and its grade. They share one reading of the catalog."""
    policy = load_policy()
    with progress(names[0]) as on_progress, Catalog(CatalogSettings.for_reading(), policy.limits) as catalog:
        resolved = resolve_many(catalog, names)
        urns = sorted({urn for urn in resolved.values() if isinstance(urn, str)})
        grades = grade_assets(catalog, urns, policy.grading, Memory(), at=now(), reach=reach, progress=on_progress)
        outcomes: dict[str, tuple[str, Trust] | LineageError] = {}
        for urn, graded in grades:
            outcomes[urn] = graded if isinstance(graded, LineageError) else (urn, graded.trust)
    # A name that could not be resolved has its error in place of a URN.
    return {name: outcomes[urn] if isinstance(urn, str) else urn for name, urn in resolved.items()}
