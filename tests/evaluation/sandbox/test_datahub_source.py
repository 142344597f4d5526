"""The sandbox against a checkout of DataHub 1.6: its smoke tests, its entity registry and its models."""

import json
import re

import pytest
import requests
import yaml

from evaluation.sandbox.model import release, schemas
from evaluation.sandbox.model.registry import ENTITIES

# Steps for what the sandbox does not serve: scrolling over OpenAPI, and DataHub's built-in policies.
NOT_SERVED = re.compile(r"/entity/scroll|/entity/dataset\?aspects=|/dataHubPolicy/")
STEPS_REPLAYED = {
    "advanced_patching": 5,
    "aspects": 11,
    "entities": 12,
    "exceptions": 10,
    "generic_entities": 8,
    "retention_policies": 6,
    "structured_properties": 21,
    "timeseries": 9,
}


def comparable(value, excluded, path="root"):
    """As the smoke tests compare: in any order, and without the paths that a step excludes."""
    if isinstance(value, dict):
        children = {key: f"{path}['{key}']" for key in value}
        kept = [key for key in value if not any(re.search(pattern, children[key]) for pattern in excluded)]
        return {key: comparable(value[key], excluded, children[key]) for key in kept}
    if isinstance(value, list):
        items = [comparable(item, excluded, f"{path}[{index}]") for index, item in enumerate(value)]
        return sorted(items, key=lambda item: json.dumps(item, sort_keys=True))
    return value


@pytest.mark.parametrize("name", STEPS_REPLAYED)
def test_datahubs_openapi_smoke_steps_pass(catalog, checkout, name):
    replayed = 0
    for step in json.loads(checkout(f"smoke-test/tests/openapi/v3/{name}.json").read_text()):
        asked = step["request"]
        expected = step.get("response", {})
        if "url" not in asked or NOT_SERVED.search(asked["url"]):
            continue
        options = {key: asked[key] for key in ("json", "params", "headers", "data") if key in asked}
        response = requests.request(asked.get("method", "post"), catalog.url + asked["url"], timeout=30, **options)
        expected = expected if isinstance(expected, dict) else {}
        assert response.status_code in expected.get("status_codes", (200, 201, 202, 204)), (asked, response.text)
        if "json" in expected:
            excluded = expected.get("exclude_regex_paths", ())
            assert comparable(response.json(), excluded) == comparable(expected["json"], excluded), asked
        replayed += 1
    assert replayed == STEPS_REPLAYED[name]


def test_entities_and_their_aspects_are_those_of_the_registry(checkout):
    registry = yaml.safe_load(checkout("metadata-models/src/main/resources/entity-registry.yml").read_text())
    theirs = {entity["name"]: {entity["keyAspect"], *entity["aspects"]} for entity in registry["entities"]}
    assert {entity.name: set(entity.aspects) for entity in ENTITIES.values()} == theirs


def test_every_field_kept_is_in_the_models_and_no_field_dropped_is(checkout):
    folders = [checkout(f"{project}/src/main/pegasus") for project in ("metadata-models", "li-utils")]
    texts = [re.sub(r"(?ms)^\s*/\*.*?\*/", "", path.read_text()) for f in folders for path in f.rglob("*.pdl")]
    sources = {}
    for text in texts:
        for name in re.findall(r"\brecord\s+(\w+)", text):
            sources[name] = sources.get(name, "") + text

    def declared(name):
        included = re.findall(r"\w+", " ".join(re.findall(r"includes ([\w, .\n]+)\{", sources[name])))
        own = set(re.findall(r"(?m)(?<!\")\b(\w+)`?\s*:", sources[name]))
        return own.union(*(declared(other) for other in included if other in sources and other != name))

    aspects = {aspect for entity in ENTITIES.values() for aspect in entity.aspects.values()}
    records = {s.fullname: s for a in aspects for _, s, _ in schemas.walk(a.schema) if s.type == "record"}
    assert len(records) > 300
    for each in records.values():
        if schemas.members(each) is None:
            assert set(each.fields_dict) - declared(each.name) == release.NEWER_FIELDS.get(each.name, set()), each.name
