"""Turns assertions into Rules: what each demands, in a form that can be checked on other tables."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from lineage.core.observations import Rule
from lineage.core.urns import name_of, split_field
from lineage.gateways.datahub.client import Catalog, Json
from lineage.gateways.datahub.search.resolve_many import resolve_many
from lineage.gateways.dbt.data_tests import parse_ref, rule_of

# The dbt test that a standard operator and aggregation stand for. "PROPOTION" is DataHub's own spelling.
STANDARD_TESTS = {
    ("NOT_NULL", "IDENTITY"): "not_null",
    ("EQUAL_TO", "UNIQUE_PROPOTION"): "unique",
    ("IN", "IDENTITY"): "accepted_values",
    ("BETWEEN", "IDENTITY"): "accepted_range",
}
# The compiled SQL of a test with a `where` has this alias.
FILTERED_TEST_ALIAS = "dbt_subquery"
# What DataHub writes as the logic of `relationships`, and parts of the compiled SQL of two tests of dbt_utils.
RELATIONSHIPS_LOGIC = re.compile(
    r"(?P<child>.+)\.(?P<column>[^.]+) referential integrity to (?P<parent>.+)\.(?P<field>[^.]+)"
)
UNIQUE_COMBINATION_SQL = re.compile(r"group by (.+)\n\s*having count\(\*\) > 1")
RANGE_BOUND_SQL = re.compile(r"or not \S+ ([<>]=?) (.+)")
BUILT_IN_TEST_NAME = re.compile("(source_)?(unique|not_null)_(?!combination)")
MAX_LOGIC_LENGTH = 5000
# A `ref` or `source` call, as its function and arguments: ("ref", "orders").
Call = tuple[str, ...]


def read_rules(catalog: Catalog, infos: Mapping[str, Json]) -> dict[str, Rule]:
    """By assertion, from its `assertionInfo`. Those that no Rule describes are left out."""
    rules = {}
    for urn, info in infos.items():
        if rule := _parse_rule(info):
            rules[urn] = rule
    relationships = {urn: infos[urn] for urn, rule in rules.items() if rule.type == "relationships"}
    tables = _resolve_calls(catalog, list(relationships.values()))
    for urn, info in relationships.items():
        child, parent = _linked_tables(info, tables)
        if child and parent:
            rules[urn] = replace(rules[urn], child=child, parent=parent)
        else:
            del rules[urn]
    return rules


def _linked_tables(info: Json, tables: Mapping[tuple[str, Call], str]) -> tuple[str, str]:
    """The URNs of a `relationships` test's child and parent. Empty where unknown."""
    child_call, parent_call = _child_and_parent(info)
    parent = tables.get((_project(info), parent_call), "")
    if not child_call and _dataset(info) != parent:
        return _dataset(info), parent
    return tables.get((_project(info), child_call), ""), parent


def _parse_rule(info: Json) -> Rule | None:
    detail = _detail(info)
    if _is_filtered(detail):
        return None
    if BUILT_IN_TEST_NAME.match(_test_name(info)) and detail.get("logic"):
        # DataHub gives no logic for dbt's own tests, so this is a project's test with a similar name.
        return None
    parameters = {name: (value or {}).get("value") for name, value in (detail.get("parameters") or {}).items()}
    arguments = _standard_arguments(detail, parameters) | _arguments(info)
    standard_test = STANDARD_TESTS.get((detail.get("operator", ""), detail.get("aggregation", "")))
    if standard_test == "unique" and parameters.get("value") not in (None, "1", "1.0"):
        return None
    return rule_of(_identify_test(info, arguments, standard_test), arguments, exact=False)


def _is_filtered(detail: Json) -> bool:
    """Whether the assertion covers only some of the table's rows."""
    return FILTERED_TEST_ALIAS in (detail.get("logic") or "") or bool(detail.get("filter"))


def _standard_arguments(detail: Json, parameters: Json) -> Json:
    """DataHub's standard parameters, under the names that dbt's tests use."""
    fields = [field[1] for field in map(split_field, detail.get("fields") or [detail.get("field", "")]) if field]
    arguments = {
        "column_name": f'"{fields[0]}"' if len(fields) == 1 else None,
        "values": parameters.get("value"),
        "min_value": parameters.get("minValue"),
        "max_value": parameters.get("maxValue"),
    }
    return {name: value for name, value in arguments.items() if value != "unknown"}


def _identify_test(info: Json, arguments: Json, standard_test: str | None) -> str:
    """A test may have been given any name, so its arguments are the better guide to what it is."""
    if "to" in arguments and "field" in arguments:
        return "relationships"
    if "combination_of_columns" in arguments:
        return "unique_combination_of_columns"
    return standard_test or _detail(info).get("nativeType") or _test_name(info)


def _resolve_calls(catalog: Catalog, infos: list[Json]) -> dict[tuple[str, Call], str]:
    """The URN of each `ref` and `source` call, by project and call.

    DataHub attaches a copy of a `relationships` test to each of its two tables, which identifies both.
    """
    tables: dict[tuple[str, Call], str] = {}
    calls = set()
    for info in infos:
        for call in filter(None, _child_and_parent(info)):
            calls.add((_project(info), call))
            if _is_attached_to(info, call):
                tables[_project(info), call] = _dataset(info)
    # For the remaining calls, the other copy is on a table outside the lineage that was read.
    for kind in ("model", "seed", "snapshot"):
        tables |= _search_by_dbt_id(catalog, kind, calls - tables.keys())
    return tables


def _search_by_dbt_id(catalog: Catalog, kind: str, calls: set[tuple[str, Call]]) -> dict[tuple[str, Call], str]:
    """Takes each `ref` for a node of this kind. Sources have only one kind, and are searched with the models."""
    dbt_ids = {
        (project, call): _dbt_id(kind, project, call) for project, call in calls if kind == "model" or call[0] == "ref"
    }
    resolved = resolve_many(catalog, set(dbt_ids.values()))
    tables = {}
    for key, dbt_id in dbt_ids.items():
        urn = resolved[dbt_id]
        if isinstance(urn, str):
            tables[key] = urn
    return tables


def _dbt_id(kind: str, project: str, call: Call) -> str:
    if not project:
        return ".".join(call[1:]) if call[0] == "source" else call[-1]
    if call[0] == "source":
        return ".".join(("source", project, *call[1:]))
    return f"{kind}.{call[1] if len(call) > 2 else project}.{call[-1]}"


def _is_attached_to(info: Json, call: Call) -> bool:
    """Whether this copy of the test is on the table that the call names."""
    node = info.get("customProperties", {}).get("dbt_test_upstream_unique_id")
    if not node:
        return name_of(_dataset(info)).casefold().endswith(f".{call[-1].casefold()}")
    # A versioned model's id ends in its version.
    parts = re.sub(r"\.v\d+$", "", node).split(".")
    kind = parts[0]
    names = parts[2:]
    if call[0] == "source":
        return kind == "source" and tuple(names) == call[1:]
    return kind != "source" and names == [call[-1]]


def _child_and_parent(info: Json) -> tuple[Call, Call]:
    """The table that refers, and the table referred to."""
    return parse_ref(_arguments(info).get("model")), parse_ref(_arguments(info).get("to"))


def _project(info: Json) -> str:
    return "".join(info.get("customProperties", {}).get("dbt_unique_id", "").split(".")[1:2])


def _detail(info: Json) -> Json:
    return info.get("datasetAssertion") or info.get("customAssertion") or {}


def _arguments(info: Json) -> Json:
    """The dbt test's arguments. A connector that is newer than its server loses them, and they are then inferred."""
    if given := _detail(info).get("nativeParameters"):
        return dict(given)
    return _infer_arguments(_test_name(info), (_detail(info).get("logic") or "")[:MAX_LOGIC_LENGTH])


def _infer_arguments(test_name: str, logic: str) -> Json:
    if link := RELATIONSHIPS_LOGIC.fullmatch(logic):
        child, parent = (name if "(" in name else f"ref('{name}')" for name in (link["child"], link["parent"]))
        return {"model": child, "column_name": link["column"], "to": parent, "field": link["field"]}
    if "unique_combination_of_columns" in test_name and (grouped := UNIQUE_COMBINATION_SQL.search(logic)):
        return {"combination_of_columns": grouped[1].split(",")}
    if "accepted_range" in test_name:
        bounds = {"min_value" if ">" in sign else "max_value": bound for sign, bound in RANGE_BOUND_SQL.findall(logic)}
        return bounds | {"inclusive": all("=" in sign for sign, _ in RANGE_BOUND_SQL.findall(logic))}
    return {}


def _test_name(info: Json) -> str:
    kind, *names = info.get("customProperties", {}).get("dbt_unique_id", "").split(".")
    return "".join(names[1:2]) if kind == "test" else ""


def _dataset(info: Json) -> str:
    return str(_detail(info).get("dataset") or _detail(info).get("entity") or "")
