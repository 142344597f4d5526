"""Gathering what a run left behind."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from evaluation.faults.client import Client
from evaluation.faults.observation import Diary, Json, Observation, Write
from evaluation.faults.target import Target
from lineage.core.urns import entity_type
from lineage.gateways.datahub.client import Catalog, chunks
from lineage.gateways.datahub.settings import CatalogSettings


def observe(
    target: Target, api: Client, catalog_url: str, diary: Diary, writes: list[Write], pulls: list[Json]
) -> Observation:
    with Catalog(CatalogSettings(catalog_url)) as catalog:
        tags = {urn: {one["tag"] for one in value["tags"]} for urn, value in _written(catalog, writes, "globalTags")}
        incidents = {
            urn: (value["entities"][0], "an incident") for urn, value in _written(catalog, writes, "incidentInfo")
        }
        # By its title's first word, since a recall's title changes as it goes on.
        documents = {
            urn: (related[0]["asset"], f"a {value['title'].split()[0].strip(':').lower()} document")
            for urn, value in _written(catalog, writes, "documentInfo")
            if (related := value.get("relatedAssets"))
        }
    return Observation(
        diary=diary,
        writes=writes,
        alerts=list(api.all("alerts/")),
        incidents=list(api.all("incidents/")),
        audit=list(api.all("audit/")),
        audit_complaint=target.audit_complaint(),
        stuck_work=target.stuck_work(),
        tags=tags,
        entities=incidents | documents,
        pulls=pulls,
    )


def _written(catalog: Catalog, writes: Iterable[Write], aspect: str) -> Iterator[tuple[str, Json]]:
    """As it is now, wherever a write of it was ever sent."""
    for kind, alike in groupby(sorted({write.urn for write in writes if write.aspect == aspect}), entity_type):
        for chunk in chunks(list(alike)):
            for urn, found in catalog.aspects(kind, {urn: {aspect: 0} for urn in chunk}).items():
                yield urn, found[aspect]["value"]
