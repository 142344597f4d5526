"""A name that could not be resolved: why not, and the assets that it may have meant."""

from collections.abc import Sequence

from incidents.diagnosis.views.findings import TruncatedList, truncate_list
from lineage.core.urns import is_asset_urn


def split_candidates(problem: str, candidates: Sequence[str] = ()) -> tuple[str, TruncatedList[str]]:
    """Splits an error into its message and the assets to offer, which it lists one a line."""
    message, *listed = problem.split("\n  ")
    offered = list(candidates or filter(is_asset_urn, listed))
    if not offered:
        message = problem
    return message, truncate_list(offered)
