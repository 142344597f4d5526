"""Commands of DataHub's own CLI that show what only the gate cites."""

import json
import shlex


def show_aspect(urn: str, *aspects: str) -> str:
    return shlex.join(["datahub", "get", "--urn", urn, *(part for name in aspects for part in ("--aspect", name))])


def show_lineage(urn: str) -> str:
    edges = "lineage(input: {direction: UPSTREAM, separateSiblings: true}) { relationships { entity { urn } } }"
    document = (
        f"{{ entity(urn: {json.dumps(urn, ensure_ascii=False)}) {{ ... on EntityWithRelationships {{ {edges} }} }} }}"
    )
    return f"datahub graphql --query {shlex.quote(document)}"
