"""The changes to a table's SQL that DataHub saw. They are the candidates for a revert when no edit was blamed."""

from collections.abc import Iterator
from itertools import pairwise

from lineage.core.evidence import Evidence
from lineage.core.snapshot import Asset
from lineage.core.times import format_time, iso
from lineage.fixes.reverts import Revision
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.sql.history import read_query_sql, read_view_sql


def read_revisions(catalog: Catalog, asset: Asset, *, since: int) -> Iterator[Revision]:
    """Those that DataHub first saw after `since`."""
    views = read_view_sql(catalog, [asset], since=since).get(asset.urn, [])
    queries = read_query_sql(catalog, [asset], since=since).get(asset.urn, [])
    for older, newer in pairwise([*views, *queries]):
        old = older.template or older.sql
        new = newer.template or newer.sql
        if older.source != newer.source or not (old and new):
            continue
        at = newer.first_seen
        is_query = newer.source == "query"
        what = "the query that builds it" if is_query else "its definition"
        evidence = Evidence(
            asset.urn,
            "queryProperties" if is_query else "viewProperties",
            "SQL",
            f"the version of {iso(at)}",
            f"the version of {iso(older.first_seen)}",
            older.reproduce,
            f"DataHub saw {what} change at {format_time(at)}",
            iso(at),
        )
        yield Revision(
            source="query" if is_query else "view",
            old=old,
            new=new,
            after=min(older.last_seen, at),
            at=at,
            label=f"the change to {what} that DataHub saw at {format_time(at)}",
            evidence=evidence,
        )
