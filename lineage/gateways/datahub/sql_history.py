"""Earlier SQL of a dataset: the versions of its view definition, and of the queries behind its lineage."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

from lineage.core.evidence import Evidence
from lineage.core.reproduce import show_version
from lineage.core.snapshot import Asset
from lineage.core.times import iso, spoken
from lineage.core.urns import entity_type
from lineage.fixes.reverts import Revision
from lineage.gateways.datahub.client import Catalog, Json
from lineage.gateways.datahub.definitions import LONGEST_SQL
from lineage.gateways.datahub.entities import written
from lineage.gateways.datahub.schemas import RETAINED

MOST_QUERIES = 10


def read_revisions(catalog: Catalog, asset: Asset, *, since: int) -> Iterator[Revision]:
    """Those that DataHub first saw after `since`."""
    for urn in asset.urns:
        for newer, older in pairwise(_versions(catalog, urn, "viewProperties", since)):
            texts = older["value"]["viewLogic"], newer["value"]["viewLogic"]
            yield from _revision(asset, "view", (urn, "viewProperties"), texts, older, newer)
        yield from _of_queries(catalog, asset, urn, since)


def _of_queries(catalog: Catalog, asset: Asset, urn: str, since: int) -> Iterator[Revision]:
    """Parsed query logs name a query by its fingerprint, so a change is a new query. Other sources edit theirs."""
    lineages = _versions(catalog, urn, "upstreamLineage", since)
    behind = [{edge["query"] for edge in one["value"].get("upstreams", ()) if "query" in edge} for one in lineages]
    queries = list(dict.fromkeys(query for named in behind for query in sorted(named)))[:MOST_QUERIES]
    versions = {query: _versions(catalog, query, "queryProperties", since) for query in queries}
    for query, history in versions.items():
        for newer, older in pairwise(history):
            texts = _statement(older), _statement(newer)
            yield from _revision(asset, "query", (query, "queryProperties"), texts, older, newer)
    for (newer, now), (older, then) in pairwise(zip(lineages, behind, strict=True)):
        came, left = ([versions.get(query) for query in named] for named in (now - then, then - now))
        if len(came) == len(left) == 1 and came[0] and left[0]:
            texts = _statement(left[0][0]), _statement(came[0][-1])
            yield from _revision(asset, "query", (urn, "upstreamLineage"), texts, older, newer)


def _statement(aspect: Json) -> str:
    return str(aspect["value"]["statement"]["value"])


def _versions(catalog: Catalog, urn: str, aspect: str, since: int) -> list[Json]:
    """Newest first, back to the one that was current at `since`."""
    versions: list[Json] = []
    number = 0
    for _ in range(RETAINED):
        found = catalog.permitted_aspects(entity_type(urn), {urn: {aspect: number}})[0].get(urn, {}).get(aspect)
        if found is None:
            break
        versions.append(found)
        version, made, _, _ = written(found)
        if (number := (number or version) - 1) < 1 or made < since:
            break
    return versions


def _revision(
    asset: Asset,
    source: Literal["view", "query"],
    holder: tuple[str, str],
    texts: tuple[str, str],
    older: Json,
    newer: Json,
) -> Iterator[Revision]:
    if not all(0 < len(text) <= LONGEST_SQL and "\0" not in text for text in texts):
        return
    (urn, aspect), (was, _, seen, _), (now, at, _, _) = holder, written(older), written(newer)
    show = show_version(urn, aspect, was)
    what = "its definition" if source == "view" else "the query that builds it"
    summary = f"DataHub saw {what} change at {spoken(at)}"
    yield Revision(
        source=source,
        old=texts[0],
        new=texts[1],
        after=min(seen, at),
        at=at,
        label=f"the change to {what} that DataHub saw at {spoken(at)}",
        evidence=Evidence(asset.urn, aspect, "SQL", f"version {now}", f"version {was}", show, summary, iso(at)),
    )
