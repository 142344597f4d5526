"""Entities with more neighbours than DataHub's GraphQL lists."""

import pytest

from evaluation.estate.records import dataset_urn
from evaluation.sandbox.model.registry import lineage_kinds
from lineage.core.limits import Limits
from lineage.core.urns import ASSET_TYPES
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.graph import neighbours, relationships
from lineage.gateways.datahub.graph.neighbours import MAX_LISTED_EDGES, read_neighbours
from lineage.gateways.recalls.blast_radius import map_impact
from lineage.signals.policy import DiagnosisPolicy
from tests.evaluation.sandbox.builders import present, reads

HUB = dataset_urn("bucket/a%2Cb c?d", "s3")


def is_scroll(request):
    return "/relationship/" in request.path


def load_readers(catalog, count):
    readers = {dataset_urn(f"db.r{number}") for number in range(count)}
    # An edge to itself takes one of the places, so the total stays below DataHub's limit.
    catalog.load_records([reads(HUB, HUB), *(reads(reader, HUB) for reader in sorted(readers))])
    return readers


def test_every_consumer_is_in_the_blast_radius(sandbox_site, catalog):
    readers = load_readers(catalog, MAX_LISTED_EDGES + 10)
    impact = map_impact(sandbox_site.catalog, DiagnosisPolicy(), HUB, at=sandbox_site.now)
    assert ({affected.asset for affected in impact.assets}, impact.complete) == (readers, True)


def test_every_parent_is_read(site):
    parents = {dataset_urn(f"{site.db}.p{number}") for number in range(MAX_LISTED_EDGES + 1)}
    board = site.estate.dashboard(site.db, sorted(parents))
    site.publish()
    (found,) = read_neighbours(site.catalog, [board], "UPSTREAM")
    assert (found.linked, found.shortfall) == (parents, "")


def test_a_refused_scroll_leaves_the_first_neighbours_and_a_gap(sandbox_site, catalog):
    parents = [dataset_urn(f"db.p{number}") for number in range(MAX_LISTED_EDGES + 1)]
    catalog.load_records([reads(HUB, *parents)])
    catalog.faults.forbid_reading(parents[-1])
    (found,) = read_neighbours(sandbox_site.catalog, [HUB], "UPSTREAM")
    assert len(found.linked) == MAX_LISTED_EDGES
    assert "at most 5,000" in found.shortfall
    assert "HTTP 403" in found.shortfall


@pytest.mark.parametrize("status", [400, 404, 500])
def test_a_list_that_may_be_cut_off_is_incomplete_whyever_the_scroll_fails(sandbox_site, catalog, monkeypatch, status):
    monkeypatch.setattr(neighbours, "SCROLL_FROM", 2)
    readers = load_readers(catalog, 3)
    catalog.faults.refuse(status, times=None, when=is_scroll)
    (found,) = read_neighbours(sandbox_site.catalog, [HUB], "DOWNSTREAM")
    assert found.linked == readers
    assert f"HTTP {status}" in found.shortfall


def both_ways(edges):
    return edges + [edge | {"source": edge["destination"], "destination": edge["source"]} for edge in edges]


@pytest.mark.parametrize(("garble", "said"), [(lambda edges: [], "leave out 3"), (both_ways, "which way")])
def test_a_scroll_that_ends_early_or_has_no_direction_is_not_believed(sandbox_site, catalog, monkeypatch, garble, said):
    monkeypatch.setattr(neighbours, "SCROLL_FROM", 2)
    readers = load_readers(catalog, 3)
    edges = list(relationships._scroll_edges(sandbox_site.catalog, HUB))
    monkeypatch.setattr(relationships, "_scroll_edges", lambda catalog, urn: garble(edges))
    (found,) = read_neighbours(sandbox_site.catalog, [HUB], "DOWNSTREAM")
    assert found.linked == readers
    assert said in found.shortfall


def test_scrolling_stops_at_the_limit_of_a_walk_which_is_then_incomplete(sandbox_site, catalog, monkeypatch):
    monkeypatch.setattr(neighbours, "SCROLL_FROM", 2)
    monkeypatch.setattr(relationships, "SCROLL_PAGE", 5)
    load_readers(catalog, 100)
    with Catalog(sandbox_site.settings, Limits(assets_per_walk=12)) as limited:
        impact = map_impact(limited, DiagnosisPolicy(), HUB, at=sandbox_site.now)
    assert not impact.complete
    assert len(list(filter(is_scroll, catalog.requests))) <= 4


@pytest.mark.parametrize("direction", ["UPSTREAM", "DOWNSTREAM"])
def test_scrolling_finds_what_graphql_finds(sandbox_site, catalog, monkeypatch, direction):
    estate = sandbox_site.estate
    raw = estate.table("db.raw")
    table, node = estate.dbt_model("db.mart", [raw, dataset_urn("db.never_ingested")])
    gone = estate.table("db.gone", [table])
    job = estate.job("dag", "load", inputs=[table], outputs=[raw])
    feature = estate.feature("db", "spend", [table])
    model = estate.model("churn", [feature], [estate.deployment("live")], trainingJobs=[job])
    estate.feature_table("db.features", [feature])
    urns = [raw, table, node, job, feature, model, estate.dashboard("sales", [table])]
    catalog.load_records([*estate.records, *present(gone, removed=True)])
    listed = read_neighbours(sandbox_site.catalog, urns, direction)
    assert not any(map(is_scroll, catalog.requests))

    monkeypatch.setattr(neighbours, "SCROLL_FROM", 0)
    monkeypatch.setattr(relationships, "SCROLL_PAGE", 2)
    assert read_neighbours(sandbox_site.catalog, urns, direction) == listed
    assert any(map(is_scroll, catalog.requests))


def test_the_edges_taken_for_lineage_are_those_that_datahubs_model_marks():
    marked = {
        (source, name, destination): is_upstream
        for source in ASSET_TYPES
        for (name, destination), is_upstream in lineage_kinds(source).items()
        if destination in ASSET_TYPES
    }
    assert marked == relationships.POINTS_UPSTREAM
