"""What each assertion tests. GraphQL drops most of that, so it comes from the aspect."""

import re
from collections.abc import Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from lineage.core.kinds import Kind
from lineage.core.observations import Assertion
from lineage.core.urns import column_name, split_field
from lineage.gateways.datahub.client import Catalog, Json, chunks
from lineage.gateways.datahub.rules import read_rules

# A definition is small, and a dbt project has several for each model.
CHUNK = 250

BY_TYPE = {"FRESHNESS": Kind.FRESHNESS, "VOLUME": Kind.VOLUME, "DATA_SCHEMA": Kind.SCHEMA_CHANGE}
# The standard operators and aggregations, and the generic tests of dbt, its packages and Great Expectations.
BY_TEST = (
    (Kind.FRESHNESS, "freshness|recency|recent_data"),
    (Kind.VOLUME, "row_?count|volume"),
    (Kind.SCHEMA_CHANGE, "dataset_schema|schema_change|column_count|column_to_exist|columns_to_match|be_of_type"),
    (Kind.NULL_RATE, "not_null|not_be_null|null_count|null_proportion|null_percentage"),
)


def read_definitions(catalog: Catalog, urns: Iterable[str]) -> dict[str, Assertion]:
    batches = catalog.each(partial(_read, catalog), chunks(sorted(urns), CHUNK))
    infos = {urn: info for batch in batches for urn, info in batch.items()}
    rules = read_rules(catalog, infos)
    return {urn: replace(_definition(urn, info), rule=rules.get(urn)) for urn, info in infos.items()}


def _read(catalog: Catalog, urns: Sequence[str]) -> dict[str, Json]:
    found, _ = catalog.permitted_aspects("assertion", {urn: {"assertionInfo": 0} for urn in urns})
    return {urn: found.get(urn, {}).get("assertionInfo", {}).get("value", {}) for urn in urns}


def _definition(urn: str, info: Json) -> Assertion:
    detail = info.get("datasetAssertion") or info.get("customAssertion") or {}
    on_field = info.get("fieldAssertion") or {}
    field = on_field.get("fieldValuesAssertion") or on_field.get("fieldMetricAssertion") or {}
    columns = {found[1] for one in detail.get("fields") or [detail.get("field", "")] if (found := split_field(one))}
    if path := field.get("field", {}).get("path"):
        columns = {column_name(path)}
    column = columns.pop() if len(columns) == 1 else None
    dbt_test = "".join(info.get("customProperties", {}).get("dbt_unique_id", "").split(".")[2:3])
    is_source = info.get("customProperties", {}).get("dbt_unique_id", "").startswith("source.")
    name = detail.get("nativeType") or ("" if is_source else dbt_test) or info.get("description") or detail.get("type")
    standard = [
        str(part.get(key)) for part in (detail, field) for key in ("operator", "aggregation", "metric", "scope")
    ]
    tests = BY_TYPE.get(info.get("type", "")) or tested([*standard, detail.get("type", "")], name or "", column)
    return Assertion(urn, " ".join((name or info.get("type", "assertion").lower()).split())[:120], tests, column)


def tested(standard: list[str], name: str, column: str | None) -> Kind:
    # A dbt test is named for its macro, then its model and column, which may contain any word.
    macro = "(?:source_)?(?:dbt_utils_|elementary_|dbt_expectations_)?(?:expect_[a-z_]*?|equal_)?"
    for kind, pattern in BY_TEST:
        if re.search(pattern, " ".join(standard).lower().replace("not null", "not_null")):
            return kind
        if re.match(f"{macro}(?:{pattern})", name.lower()):
            return kind
    return Kind.DISTRIBUTION if column else Kind.ASSERTION_FAILED
