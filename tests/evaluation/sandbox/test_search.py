import pytest

from tests.evaluation.sandbox.builders import ask, dataset, post, present, record, schema, stamp

ORDERS = dataset("shop.main.orders")
STAGED = dataset("shop.main.stg_orders", "dbt")
PEOPLE = dataset("HR.PEOPLE", "snowflake")
GONE = dataset("shop.main.old_orders")
JOB = "urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,prod),Load)"
SEARCH = """query($input: SearchAcrossEntitiesInput!) {
    searchAcrossEntities(input: $input) { total searchResults { entity { urn } } } }"""
SCROLL = """query($input: ScrollAcrossEntitiesInput!) {
    scrollAcrossEntities(input: $input) { nextScrollId searchResults { entity { urn } } } }"""


@pytest.fixture(autouse=True)
def shop(catalog):
    dbt_id = {"dbt_unique_id": "model.shop.stg_orders"}
    catalog.load_records(
        [
            record(ORDERS, "datasetProperties", {"name": "orders", "qualifiedName": "Shop.Main.Orders"}),
            record(STAGED, "datasetProperties", {"name": "stg_orders", "customProperties": dbt_id}),
            record(PEOPLE, "datasetProperties", {"description": "Everyone who draws a salary"}),
            schema(PEOPLE, "café_id"),
            record(PEOPLE, "globalTags", {"tags": [{"tag": "urn:li:tag:PII"}]}),
            *present(GONE, removed=True),
            *present(JOB),
        ]
    )


def found(catalog, query="*", **options):
    results = ask(catalog, SEARCH, input={"query": query, **options})["searchResults"]
    return [hit["entity"]["urn"] for hit in results]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("ORDERS", [ORDERS, STAGED]),
        ("stg_orders", [STAGED, ORDERS]),
        ("hr.people", [PEOPLE]),
        ("salaries everyone", [PEOPLE]),
        ("salary orders", []),
        ("peop", [PEOPLE]),
        ("cafe_id", [PEOPLE]),
        ("orders -dbt", [ORDERS]),
        ('"main.orders"', [ORDERS]),
        ('"orders.main"', []),
        (ORDERS, [ORDERS]),
        ("/q orders AND NOT stg*", [ORDERS]),
        ("/q (salary OR nightly) snowflake", [PEOPLE]),
        ("/q name:stg*", [STAGED]),
        ("/q shop+dbt", [STAGED]),
    ],
)
def test_text_queries_find_the_best_match_first(catalog, query, expected):
    assert found(catalog, query) == expected


@pytest.mark.parametrize(
    ("field", "condition", "value", "expected"),
    [
        ("urn", "EQUAL", PEOPLE, [PEOPLE]),
        ("urn", "EQUAL", PEOPLE.lower(), []),
        ("urn", "IEQUAL", PEOPLE.lower(), [PEOPLE]),
        ("id", "EQUAL", "hr.people", []),
        ("id", "IEQUAL", "hr.people", [PEOPLE]),
        ("id", "END_WITH", ".ORDERS", [ORDERS]),
        ("name", "START_WITH", "STG_", [STAGED]),
        ("name", "EQUAL", "HR.PEOPLE", []),
        ("qualifiedName", "CONTAIN", "main.o", [ORDERS]),
        ("platform.keyword", "EQUAL", "urn:li:dataPlatform:airflow", [JOB]),
        ("customProperties", "EQUAL", "dbt_unique_id=model.shop.stg_orders", [STAGED]),
        ("jobId", "EQUAL", "Load", [JOB]),
        ("tags", "EXISTS", "", [PEOPLE]),
        ("hasDescription", "EQUAL", "true", [PEOPLE]),
        ("_entityType", "EQUAL", "DATA_JOB", [JOB]),
        ("removed", "EQUAL", "true", [GONE]),
        ("misspelt", "EQUAL", "orders", []),
    ],
)
def test_filters_follow_the_indexes_case_rules(catalog, field, condition, value, expected):
    criterion = {"field": field, "condition": condition, "values": [value]}
    assert found(catalog, orFilters=[{"and": [criterion]}]) == expected


def test_groups_are_alternatives_and_their_criteria_all_apply(catalog):
    in_shop = {"field": "id", "condition": "START_WITH", "values": ["shop."]}
    not_dbt = {"field": "platform", "values": ["urn:li:dataPlatform:dbt"], "negated": True}
    groups = [{"and": [in_shop, not_dbt]}, {"and": [{"field": "jobId", "values": ["Load"]}]}]
    assert sorted(found(catalog, orFilters=groups)) == [JOB, ORDERS]


def test_search_follows_later_writes(catalog):
    by_name = [{"and": [{"field": "name", "values": ["sales"]}]}]
    assert (found(catalog, "sales"), found(catalog, orFilters=by_name)) == ([], [])
    catalog.load_records([record(ORDERS, "datasetProperties", {"name": "sales"})])
    assert (found(catalog, "sales"), found(catalog, orFilters=by_name)) == ([ORDERS], [ORDERS])
    catalog.load_records(present(ORDERS, removed=True))
    assert (found(catalog, "sales"), found(catalog, "sales", searchFlags={"includeSoftDeleted": True})) == (
        [],
        [ORDERS],
    )


def test_entities_without_the_sort_field_come_last(catalog):
    order = {"sortCriteria": [{"field": "name", "sortOrder": "DESCENDING"}]}
    assert found(catalog, types=["DATASET"], sortInput=order) == [STAGED, ORDERS, PEOPLE]


def test_scrolling_visits_each_entity_once_and_may_end_on_an_empty_page(catalog):
    pages = []
    position = None
    while not pages or position:
        page = ask(catalog, SCROLL, input={"query": "*", "count": 2, "scrollId": position})
        pages.append([hit["entity"]["urn"] for hit in page["searchResults"]])
        position = page["nextScrollId"]
    assert [len(page) for page in pages] == [2, 2, 0]
    assert sorted(pages[0] + pages[1]) == sorted([ORDERS, STAGED, PEOPLE, JOB])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"start": 9995}, "from + size"),
        ({"query": "x" * 501}, "maximum length"),
        ({"query": "org.apache.kafka.orders"}, "malicious"),
        ({"query": "/q (orders"}, "cannot parse"),
        ({"orFilters": [{"and": [{"field": "name", "condition": "IN", "values": ["x"]}]}]}, "Unsupported condition"),
    ],
)
def test_searches_that_datahub_refuses(catalog, given, message):
    assert message in post(catalog, SEARCH, input={"query": "*", **given})["errors"][0]["message"]


def test_unpublished_documents_are_not_found(catalog):
    for state in ("PUBLISHED", "UNPUBLISHED"):
        info = {
            "status": {"state": state},
            "contents": {"text": "runbook"},
            "created": stamp(),
            "lastModified": stamp(),
        }
        catalog.load_records([record(f"urn:li:document:{state}", "documentInfo", info)])
    assert found(catalog, "runbook") == ["urn:li:document:PUBLISHED"]
