"""Commands of DataHub's own CLI, and SQL, that show an observed value, so that nobody has to take our word for it."""

import json
import shlex
from typing import Literal
from urllib.parse import quote

from lineage.core.probes import ProbeSql

Figure = Literal["rows", "null_share", "distinct", "mean", "min", "max"]

# Each figure in a profile's GraphQL, and in SQL.
FIGURES = {
    "rows": ("", "COUNT(*)"),
    "null_share": ("nullCount nullProportion", "AVG(CASE WHEN ? IS NULL THEN 1.0 ELSE 0.0 END)"),
    "distinct": ("uniqueCount", "COUNT(DISTINCT ?)"),
    "mean": ("mean", "AVG(1.0 * ?)"),
    "min": ("min", "MIN(?)"),
    "max": ("max", "MAX(?)"),
}
RUN_FIELDS = "urn state(limit: 5) { status timestampMillis result { resultType nativeResultType } }"


def _graphql_command(urn: str, on: str, selection: str) -> str:
    document = f"{{ entity(urn: {json.dumps(urn, ensure_ascii=False)}) {{ ... on {on} {{ {selection} }} }} }}"
    return f"datahub graphql --query {shlex.quote(document)}"


def show_run(run: str) -> str:
    return _graphql_command(run, "DataProcessInstance", RUN_FIELDS)


def show_dbt_result(dbt_id: str) -> str:
    query = f".metadata.invocation_id, (.results[] | select(.unique_id == {json.dumps(dbt_id)}) | .status, .timing)"
    return f"jq {shlex.quote(query)} run_results.json"


def show_operations(dataset: str) -> str:
    return _graphql_command(dataset, "Dataset", "operations(limit: 20) { lastUpdatedTimestamp operationType }")


def show_figure(dataset: str, at: int, figure: Figure) -> str:
    fields = "rowCount" if figure == "rows" else f"rowCount fieldProfiles {{ fieldPath {FIGURES[figure][0]} }}"
    return _graphql_command(
        dataset, "Dataset", f"datasetProfiles(endTimeMillis: {at}, limit: 1) {{ timestampMillis {fields} }}"
    )


def show_usage(dataset: str) -> str:
    return _graphql_command(
        dataset, "Dataset", "usageStats(range: MONTH) { buckets { bucket metrics { totalSqlQueries } } }"
    )


def show_schema(dataset: str, version: int) -> str:
    if version == 0:
        return _graphql_command(dataset, "Dataset", "schemaMetadata { fields { fieldPath nativeDataType } }")
    return show_version(dataset, "schemaMetadata", version)


def show_version(urn: str, aspect: str, version: int) -> str:
    """DataHub's CLI and GraphQL give only the current version, so an earlier one takes its REST route."""
    route = shlex.quote(f"/aspects/{quote(urn, safe='')}?aspect={aspect}&version={version}")
    return f'curl -H "Authorization: Bearer $DATAHUB_GMS_TOKEN" "$DATAHUB_GMS_URL"{route}'


def select_figure(sql: ProbeSql, figure: Figure, column: str | None, day: str | None) -> str:
    """Valid in every dialect that we probe."""
    aggregate = FIGURES[figure][1].replace("?", dict(sql.columns).get(column or "", ""))
    conditions = []
    if sql.where:
        conditions.append(f"({sql.where})")
    if day:
        conditions.append(f"{sql.day} = '{day}'")
    where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
    return f"SELECT {aggregate} FROM {sql.table}{where}"


def show_assertion(assertion: str, at: int) -> str:
    events = "runEvents { timestampMillis result { type } }"
    return _graphql_command(assertion, "Assertion", f"runEvents(endTimeMillis: {at}, limit: 1) {{ {events} }}")


def show_aspects(urn: str, *aspects: str) -> str:
    return shlex.join(["datahub", "get", "--urn", urn, *(word for name in aspects for word in ("--aspect", name))])


def show_parents(urn: str) -> str:
    lineage = "lineage(input: {direction: UPSTREAM, start: 0, count: 100, separateSiblings: true})"
    return _graphql_command(
        urn, "EntityWithRelationships", f"{lineage} {{ total relationships {{ entity {{ urn }} }} }}"
    )


def show_alert(alert: str) -> str:
    return show_route(f"alerts/{alert}/")


def show_incident(incident: str) -> str:
    return show_route(f"incidents/{incident}/")


def show_plan(plan: int | str) -> str:
    return show_route(f"plans/{plan}/")


def show_holds(asset: str) -> str:
    return show_route(f"holds/?asset={quote(asset, safe='')}")


def show_route(route: str) -> str:
    return f'curl -H "Authorization: Bearer $HEADWATER_TOKEN" "$HEADWATER_URL"/api/v1/{shlex.quote(route)}'
