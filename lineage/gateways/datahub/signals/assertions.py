"""What each assertion tests. GraphQL drops most of that, so it comes from the aspect."""

import re
from collections.abc import Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from lineage.core.kinds import Kind
from lineage.core.observations import Assertion
from lineage.core.urns import column_name, split_field
from lineage.gateways.datahub.client import Catalog, Json, chunks
from lineage.gateways.datahub.signals.rules import read_rules

# A definition is small, and a dbt project has several for each model.
BATCH_SIZE = 250

KIND_BY_TYPE = {"FRESHNESS": Kind.FRESHNESS, "VOLUME": Kind.VOLUME, "DATA_SCHEMA": Kind.SCHEMA_CHANGE}
# The standard operators and aggregations, and the generic tests of dbt, its packages and Great Expectations.
KIND_BY_TEST_PATTERN = (
    (Kind.FRESHNESS, "freshness|recency|recent_data"),
    (Kind.VOLUME, "row_?count|volume"),
    (Kind.SCHEMA_CHANGE, "dataset_schema|schema_change|column_count|column_to_exist|columns_to_match|be_of_type"),
    (Kind.NULL_RATE, "not_null|not_be_null|null_count|null_proportion|null_percentage"),
)


def read_assertion_definitions(catalog: Catalog, urns: Iterable[str]) -> dict[str, Assertion]:
    batches = catalog.map_concurrently(partial(_read_infos, catalog), chunks(sorted(urns), BATCH_SIZE))
    infos = {urn: info for batch in batches for urn, info in batch.items()}
    rules = read_rules(catalog, infos)
    return {urn: replace(_parse_assertion(urn, info), rule=rules.get(urn)) for urn, info in infos.items()}


def _read_infos(catalog: Catalog, urns: Sequence[str]) -> dict[str, Json]:
    aspects, _ = catalog.permitted_aspects("assertion", {urn: {"assertionInfo": 0} for urn in urns})
    return {urn: aspects.get(urn, {}).get("assertionInfo", {}).get("value", {}) for urn in urns}


def _parse_assertion(urn: str, info: Json) -> Assertion:
    detail = info.get("datasetAssertion") or info.get("customAssertion") or {}
    on_field = info.get("fieldAssertion") or {}
    field_detail = on_field.get("fieldValuesAssertion") or on_field.get("fieldMetricAssertion") or {}
    column = _tested_column(detail, field_detail)
    name = _assertion_name(info, detail)
    kind = KIND_BY_TYPE.get(info.get("type", "")) or kind_tested_by(_standard_terms(detail, field_detail), name, column)
    shown_name = name or info.get("type", "assertion").lower()
    return Assertion(urn, " ".join(shown_name.split())[:120], kind, column)


def _tested_column(detail: Json, field_detail: Json) -> str | None:
    """None unless the assertion is about exactly one column."""
    if path := field_detail.get("field", {}).get("path"):
        return column_name(path)
    fields = map(split_field, detail.get("fields") or [detail.get("field", "")])
    columns = {column for _, column in filter(None, fields)}
    return columns.pop() if len(columns) == 1 else None


def _assertion_name(info: Json, detail: Json) -> str:
    dbt_id = info.get("customProperties", {}).get("dbt_unique_id", "")
    # A test's id is `test.project.name.hash`. A source freshness check has its source's id, which names no test.
    dbt_test = "" if dbt_id.startswith("source.") else "".join(dbt_id.split(".")[2:3])
    return detail.get("nativeType") or dbt_test or info.get("description") or detail.get("type") or ""


def _standard_terms(detail: Json, field_detail: Json) -> list[str]:
    """DataHub's own words for what the assertion tests."""
    keys = ("operator", "aggregation", "metric", "scope")
    terms = [str(part.get(key)) for part in (detail, field_detail) for key in keys]
    return [*terms, detail.get("type", "")]


def kind_tested_by(standard: list[str], name: str, column: str | None) -> Kind:
    """The kind of fault that an assertion tests for, judged by DataHub's standard terms for it and by its name."""
    # A dbt test is named for its macro, then its model and column, which may contain any word.
    macro = "(?:source_)?(?:dbt_utils_|elementary_|dbt_expectations_)?(?:expect_[a-z_]*?|equal_)?"
    for kind, pattern in KIND_BY_TEST_PATTERN:
        if re.search(pattern, " ".join(standard).lower().replace("not null", "not_null")):
            return kind
        if re.match(f"{macro}(?:{pattern})", name.lower()):
            return kind
    return Kind.DISTRIBUTION if column else Kind.ASSERTION_FAILED
