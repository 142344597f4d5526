"""The policy file's JSON Schema. Run this module with `python -m` to rewrite docs/policy.schema.json."""

import json
from typing import Any

import msgspec

from incidents.policy import Policy
from tests.fixtures.environment import ROOT

PUBLISHED = ROOT / "docs" / "policy.schema.json"
DURATION = r"^\s*(\d+(\.\d+)?\s*[A-Za-z]+\s*)+$|^P"


def json_schema() -> dict[str, Any]:
    schema: dict[str, Any] = _with_durations(msgspec.json.schema(Policy))
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _with_durations(node: Any) -> Any:
    """We read `24h` as well as ISO 8601's `PT24H`. Defaults of whole sections would only repeat their keys'."""
    if isinstance(node, list):
        return [_with_durations(item) for item in node]
    if not isinstance(node, dict):
        return node
    kept = {key: _with_durations(value) for key, value in node.items() if (key, "$ref" in node) != ("default", True)}
    if kept.get("format") == "duration":
        del kept["format"]
        kept["pattern"] = DURATION
    return kept


if __name__ == "__main__":
    PUBLISHED.write_text(json.dumps(json_schema(), indent=2) + "\n")
