import pytest
import requests

from tests.evaluation.sandbox.builders import ask, column, dataset, post, present, read, reads, record, stamp

A, B, C, D = (dataset(name) for name in "abcd")
JOB = "urn:li:dataJob:(urn:li:dataFlow:(airflow,shop,prod),load)"
CHART = "urn:li:chart:(looker,sales)"
DASHBOARD = "urn:li:dashboard:(looker,weekly)"
FEATURE = "urn:li:mlFeature:(shop,spend)"
MODEL = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)"
DEPLOYMENT = "urn:li:mlModelDeployment:(urn:li:dataPlatform:mlflow,live,PROD)"
HOP = """query($urn: String!, $input: LineageInput!) { entity(urn: $urn) { ... on EntityWithRelationships {
    lineage(input: $input) { count total filtered relationships { entity { urn } } } } } }"""
IMPACT = """query($input: SearchAcrossLineageInput!) { searchAcrossLineage(input: $input) {
    searchResults { degree entity { urn } paths { path { urn } } } } }"""


def hop(catalog, urn, direction="UPSTREAM", **options):
    page = ask(catalog, HOP, urn=urn, input={"direction": direction, "separateSiblings": True, **options})["lineage"]
    return {**page, "urns": sorted(edge["entity"]["urn"] for edge in page["relationships"])}


def impact(catalog, urn, **options):
    results = ask(catalog, IMPACT, input={"urn": urn, "direction": "DOWNSTREAM", **options})["searchResults"]
    return {result["entity"]["urn"]: result["degree"] for result in results}


def test_edges_come_from_the_annotations_and_deployments_are_not_among_them(catalog):
    titled = {"title": "Sales", "description": "", "lastModified": {"created": stamp()}}
    catalog.load_records(
        [
            *present(A, B, DEPLOYMENT),
            record(JOB, "dataJobInputOutput", {"inputDatasets": [A], "outputDatasets": [B]}),
            record(CHART, "chartInfo", {**titled, "inputs": [{"string": B}]}),
            record(DASHBOARD, "dashboardInfo", {**titled, "charts": [CHART]}),
            record(FEATURE, "mlFeatureProperties", {"sources": [B]}),
            record(MODEL, "mlModelProperties", {"mlFeatures": [FEATURE], "deployments": [DEPLOYMENT]}),
        ]
    )
    children = {A: [JOB], JOB: [B], B: [CHART, FEATURE], CHART: [DASHBOARD], FEATURE: [MODEL], DASHBOARD: [], MODEL: []}
    for urn, expected in children.items():
        assert hop(catalog, urn, "DOWNSTREAM")["urns"] == expected
        assert hop(catalog, urn)["urns"] == [parent for parent, below in children.items() if urn in below]
    deployed = (
        'relationships(input: {types: ["DeployedTo"], direction: OUTGOING}) { total relationships { entity { urn } } }'
    )
    assert read(catalog, MODEL, deployed, "MLModel")["relationships"] == {
        "total": 1,
        "relationships": [{"entity": None}],
    }


def test_deleted_and_missing_neighbours_are_counted_but_hidden_and_a_self_edge_is_neither(catalog):
    catalog.load_records([reads(A, A, B, C, D), *present(B), *present(C, removed=True)])
    page = hop(catalog, A)
    assert (page["urns"], page["total"], page["filtered"], page["count"]) == ([B], 3, 2, 100)
    assert hop(catalog, A, includeGhostEntities=True)["urns"] == [B, C, D]


def test_pages_hold_a_hundred_by_default_and_may_be_empty_before_the_end(catalog):
    parents = [dataset(f"p{number}") for number in range(150)]
    catalog.load_records([reads(A, *parents), *present(*parents[:3])])
    first, second = (hop(catalog, A, start=start, includeGhostEntities=True)["urns"] for start in (0, 100))
    assert (len(first), sorted(first + second)) == (100, sorted(parents))
    pages = [hop(catalog, A, start=start, count=10)["urns"] for start in range(0, 150, 10)]
    assert [] in pages[:-1]
    assert sorted(urn for page in pages for urn in page) == parents[:3]


def test_a_hop_stops_at_five_thousand_edges_and_total_does_not_say_so(catalog):
    catalog.load_records([reads(A, *(dataset(f"p{number}") for number in range(5010)))])
    assert hop(catalog, A, count=1)["total"] == 5000


def test_the_query_behind_an_edge_is_listed_as_a_neighbour(catalog):
    query = "urn:li:query:q1"
    catalog.load_records([reads(A, B, query=query), *present(B, query)])
    assert hop(catalog, A)["urns"] == [B, query]
    assert hop(catalog, B, "DOWNSTREAM")["urns"] == [A, query]


def test_rewriting_an_aspect_replaces_its_edges(catalog):
    catalog.load_records([*present(B, C), reads(A, B), reads(A, C)])
    assert (hop(catalog, A)["urns"], hop(catalog, B, "DOWNSTREAM")["urns"]) == ([C], [])


def test_a_hard_delete_takes_incoming_edges_until_they_are_ingested_again(catalog):
    catalog.load_records([*present(B), reads(A, B)])
    requests.post(f"{catalog.url}/entities?action=delete", json={"urn": B}, timeout=30).raise_for_status()
    assert hop(catalog, A)["total"] == 0
    catalog.load_records([reads(A, B)])
    assert hop(catalog, A)["filtered"] == 1


@pytest.mark.parametrize("hook", [True, False])
def test_the_hook_pairs_dbt_nodes_with_tables_and_siblings_merge_by_default(catalog, hook):
    model = dataset("a", "dbt")
    source = dataset("b", "dbt")
    catalog.sibling_hook = hook
    catalog.load_records(
        [
            *present(B),
            reads(source, B),
            record(source, "subTypes", {"typeNames": ["Source"]}),
            reads(model, source),
            reads(A, model),
        ]
    )
    siblings = {urn: read(catalog, urn, "siblings { isPrimary siblings { urn } }")["siblings"] for urn in (A, source)}
    paired = {
        A: {"isPrimary": False, "siblings": [{"urn": model}]},
        source: {"isPrimary": True, "siblings": [{"urn": B}]},
    }
    assert siblings == (paired if hook else {A: None, source: None})
    assert hop(catalog, A, separateSiblings=None)["urns"] == [source if hook else model]
    assert hop(catalog, A)["urns"] == [model]


def test_the_hook_leaves_a_table_with_two_dbt_parents_and_declared_siblings_alone(catalog):
    one = dataset("one", "dbt")
    two = dataset("two", "dbt")
    declared = record(B, "siblings", {"siblings": [C], "primary": True})
    catalog.load_records([*present(one, two), reads(A, one, two), reads(B, one), declared])
    assert [read(catalog, urn, "siblings { isPrimary }")["siblings"] for urn in (A, one)] == [None, None]


def test_a_merged_hop_keeps_only_the_primary_of_a_pair(catalog):
    pairs = [(B, C, True), (C, B, False), (A, D, True), (D, A, False)]
    siblings = [record(urn, "siblings", {"siblings": [other], "primary": primary}) for urn, other, primary in pairs]
    catalog.load_records([*siblings, reads(A, C), reads(D, B, A)])
    page = hop(catalog, A, separateSiblings=False)
    assert (page["urns"], page["total"]) == ([B], 3)


def test_entities_keeps_order_gives_stubs_and_fails_whole_on_a_type_it_lacks(catalog):
    catalog.load_records([*present(A, removed=True), *present(DEPLOYMENT)])
    document = """query($urns: [String!]!, $check: Boolean) {
        entities(urns: $urns, checkForExistence: $check) { ... on Dataset { name exists } } }"""
    assert ask(catalog, document, urns=[B, A]) == [{"name": "b", "exists": False}, {"name": "a", "exists": True}]
    assert ask(catalog, document, urns=[B, A], check=True) == [{"name": "a", "exists": True}]
    for bad, code in ((DEPLOYMENT, 500), ("urn:li:incident:x", 500), ("orders", 400)):
        answer = post(catalog, document, urns=[A, bad])
        assert (answer["data"], answer["errors"][0]["extensions"]["code"]) == ({"entities": None}, code)


def test_impact_search_walks_through_deleted_entities_and_ends_on_cycles(catalog):
    catalog.load_records([reads(B, A), reads(C, B), reads(D, C), reads(A, D), *present(C, removed=True)])
    assert impact(catalog, A) == {B: 1, D: 3}
    assert impact(catalog, A, orFilters=[{"and": [{"field": "degree", "values": ["1", "2"]}]}]) == {B: 1}


def test_impact_search_is_cached_for_ten_minutes(catalog, clock):
    catalog.load_records(present(A))
    assert impact(catalog, A) == {}
    catalog.load_records([reads(B, A)])
    assert (impact(catalog, A), impact(catalog, A, searchFlags={"skipCache": True})) == ({}, {B: 1})
    clock.seconds += 600
    assert impact(catalog, A) == {B: 1}


def test_a_frozen_cache_never_expires(catalog, clock):
    catalog.faults.freeze_lineage_cache(A)
    catalog.load_records([reads(B, A)])
    clock.seconds += 10**6
    assert (impact(catalog, A), hop(catalog, A, "DOWNSTREAM")["urns"]) == ({}, [B])


def test_column_impact_is_reported_by_dataset_with_columns_in_the_path(catalog):
    ends = {"upstreams": [column(A, "x")], "downstreams": [column(B, "y")]}
    mapping = {"upstreamType": "FIELD_SET", "downstreamType": "FIELD", **ends}
    catalog.load_records([record(B, "upstreamLineage", {"upstreams": [], "fineGrainedLineages": [mapping]})])
    (result,) = ask(catalog, IMPACT, input={"urn": column(A, "x"), "direction": "DOWNSTREAM"})["searchResults"]
    assert result["entity"]["urn"] == B
    assert result["paths"] == [{"path": [{"urn": column(A, "x")}, {"urn": column(B, "y")}]}]
    assert hop(catalog, B)["total"] == 0


def relationships(catalog, urn, **query):
    return requests.get(f"{catalog.url}/openapi/v3/relationship/dataset/{urn}", params=query, timeout=30)


def ends(answer):
    return [(edge["source"]["urn"], edge["destination"]["urn"]) for edge in answer.json()["results"]]


def test_relationships_have_their_directions_swapped_and_leave_out_the_deleted(catalog):
    catalog.load_records([reads(B, A), reads(C, B), reads(D, B), *present(D, removed=True)])
    assert ends(relationships(catalog, B, direction="INCOMING")) == [(B, A)]
    assert ends(relationships(catalog, B)) == [(C, B)]
    assert ends(relationships(catalog, B, includeSoftDelete=True)) == [(C, B), (D, B)]
    assert ends(relationships(catalog, B, **{"relationshipType[]": "Consumes"})) == []
    assert relationships(catalog, B, direction="UNDIRECTED").status_code == 400


def test_relationships_scroll_by_ten_to_an_empty_page_and_one_unreadable_entity_refuses_its_page(catalog):
    readers = [dataset(f"r{number:02}") for number in range(20)]
    catalog.load_records([reads(reader, A) for reader in readers])
    first = relationships(catalog, A)
    second = relationships(catalog, A, scrollId=first.json()["scrollId"])
    assert ends(first) + ends(second) == [(reader, A) for reader in readers]
    assert relationships(catalog, A, scrollId=second.json()["scrollId"]).json() == {"scrollId": None, "results": []}
    catalog.faults.forbid_reading(readers[-1])
    assert relationships(catalog, A).status_code == 200
    assert relationships(catalog, A, scrollId=first.json()["scrollId"]).status_code == 403
