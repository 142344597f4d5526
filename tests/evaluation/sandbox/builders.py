"""Records for a catalog, and the shortest ways to ask it things."""

import requests

ACTOR = "urn:li:corpuser:etl"
NOW = 1_780_000_000_000
DAY = 86_400_000


def dataset(name, platform="postgres"):
    return f"urn:li:dataset:(urn:li:dataPlatform:{platform},{name},PROD)"


def column(urn, name):
    return f"urn:li:schemaField:({urn},{name})"


def stamp(time=NOW):
    return {"time": time, "actor": ACTOR}


def record(urn, aspect, value, change="UPSERT", **system):
    return {
        "entityType": urn.split(":")[2],
        "entityUrn": urn,
        "changeType": change,
        "aspectName": aspect,
        "aspect": {"json": value},
        **({"systemMetadata": system} if system else {}),
    }


def present(*urns, removed=False):
    return [record(urn, "status", {"removed": removed}) for urn in urns]


def reads(urn, *upstreams, **details):
    edges = [{"dataset": upstream, "type": "TRANSFORMED", **details} for upstream in upstreams]
    return record(urn, "upstreamLineage", {"upstreams": edges})


def schema(urn, *names, **system):
    number = {"type": {"com.linkedin.schema.NumberType": {}}}
    value = {
        "schemaName": "table",
        "platform": "urn:li:dataPlatform:postgres",
        "version": 0,
        "hash": "",
        "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
        "fields": [{"fieldPath": name, "type": number, "nativeDataType": "int"} for name in names],
    }
    return record(urn, "schemaMetadata", value, **system)


def typed_schema(urn, **types):
    value = schema(urn, *types)["aspect"]["json"]
    return value | {"fields": [field | {"nativeDataType": types[field["fieldPath"]]} for field in value["fields"]]}


def assertion_run(assertion, urn, result, at=NOW):
    names = {"assertionUrn": assertion, "asserteeUrn": urn, "runId": f"run-{at}"}
    return {**names, "timestampMillis": at, "status": "COMPLETE", "result": {"type": result}}


def incident_info(*assets, state="ACTIVE"):
    status = {"state": state, "lastUpdated": stamp()}
    return {"type": "OPERATIONAL", "title": "Late", "entities": list(assets), "status": status, "created": stamp()}


def post(catalog, document, token=None, **variables):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    response = requests.post(
        f"{catalog.url}/api/graphql", json={"query": document, "variables": variables}, headers=headers, timeout=30
    )
    response.raise_for_status()
    return response.json()


def ask(catalog, document, **variables):
    """The value of the document's one root field."""
    answer = post(catalog, document, **variables)
    assert "errors" not in answer, answer["errors"]
    (value,) = answer["data"].values()
    return value


def read(catalog, urn, selection, type="Dataset"):
    return ask(catalog, f"query($urn: String!) {{ entity(urn: $urn) {{ ... on {type} {{ {selection} }} }} }}", urn=urn)


def upsert(catalog, urn, aspect, value, headers=None, token=None, is_async=False):
    return requests.post(
        f"{catalog.url}/openapi/v3/entity/{urn.split(':')[2]}",
        params={"async": is_async},
        json=[{"urn": urn, aspect: {"value": value, "headers": headers}}],
        headers={"Authorization": f"Bearer {token}"} if token else {},
        timeout=30,
    )


def stored(catalog, urn, aspect, version=0):
    """The aspect with its system metadata and audit stamp, or None."""
    response = requests.post(
        f"{catalog.url}/openapi/v3/entity/{urn.split(':')[2]}/batchGet?systemMetadata=true",
        json=[{"urn": urn, aspect: {"headers": {"If-Version-Match": str(version)}}}],
        timeout=30,
    )
    response.raise_for_status()
    return next((entity.get(aspect) for entity in response.json()), None)
