"""DataHub's URNs and field paths."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from urllib.parse import quote, unquote

import msgspec

# DataHub keeps no lineage of these, and finds them by no name.
TYPES_WITHOUT_LINEAGE = ("mlFeatureTable", "mlModelDeployment")
# The entity types that a walk can start from or pass through, with the parts of their keys and their page in DataHub.
ASSET_TYPES = {
    "dataset": (3, "dataset"),
    "dataJob": (2, "tasks"),
    "chart": (2, "chart"),
    "dashboard": (2, "dashboard"),
    "mlFeature": (2, "features"),
    "mlPrimaryKey": (2, "mlPrimaryKeys"),
    "mlModel": (3, "mlModels"),
    "mlModelGroup": (3, "mlModelGroup"),
    "dataProcessInstance": (1, "dataProcessInstance"),
}
PLATFORM = "urn:li:dataPlatform:"
OUR_ID_PREFIX = "headwater-"
EXAMPLE = "urn:li:dataset:(urn:li:dataPlatform:snowflake,db.schema.table,PROD)"


class Urn(msgspec.Struct, frozen=True):
    type: str
    parts: tuple[str, ...]


def parse_urn(text: str) -> Urn | None:
    match = re.fullmatch(r"urn:li:([A-Za-z]+):(.+)", text, re.DOTALL)
    if not match:
        return None
    kind, key = match.groups()
    if not key.startswith("("):
        return Urn(kind, (key,))
    parts = _split_key(key)
    return Urn(kind, parts) if parts else None


def _split_key(key: str) -> tuple[str, ...] | None:
    """The parts of `(a,b,c)`, which may hold parentheses of their own. None if it is malformed."""
    parts = []
    depth = 0
    start = 1
    for mark in re.finditer(r"[(),]", key):
        depth += {"(": 1, ")": -1, ",": 0}[mark.group()]
        if depth == 0 or (depth == 1 and mark.group() == ","):
            parts.append(key[start : mark.start()])
            start = mark.end()
        if depth == 0:
            break
    is_closed_at_end = depth == 0 and start == len(key)
    return tuple(parts) if is_closed_at_end and all(parts) else None


def is_asset_urn(text: str) -> bool:
    urn = parse_urn(text)
    if urn is None or urn.type not in ASSET_TYPES or len(urn.parts) != ASSET_TYPES[urn.type][0]:
        return False
    if urn.type == "dataJob":
        flow = parse_urn(urn.parts[0])
        return flow is not None and flow.type == "dataFlow" and len(flow.parts) == 3
    return len(urn.parts) != 3 or urn.parts[0].startswith(PLATFORM)


def entity_type(urn: str) -> str:
    return urn.split(":", 3)[2]


def is_ours(urn: str) -> bool:
    return urn.split(":", 3)[-1].startswith(OUR_ID_PREFIX)


def encode_name(name: str) -> str:
    """As DataHub's SDK does, for the characters that would end a part of the key."""
    return re.sub("[,()\u241f]", lambda match: quote(match.group()), name)


def platform_of(urn: str) -> str:
    parsed = parse_urn(urn)
    if parsed is None or len(parsed.parts) == 1:
        return ""
    return platform_of(parsed.parts[0]) if parsed.type == "dataJob" else parsed.parts[0].removeprefix(PLATFORM)


def stored_name(urn: str) -> str:
    """The name as the key holds it; a job's is `dag.task`."""
    parsed = parse_urn(urn)
    if parsed is None:
        return urn
    if parsed.type == "dataJob":
        return f"{stored_name(parsed.parts[0])}.{parsed.parts[-1]}"
    return parsed.parts[min(1, len(parsed.parts) - 1)]


@lru_cache(maxsize=4096)
def name_of(urn: str) -> str:
    """The name for people."""
    name = stored_name(urn)
    half = name[: len(name) // 2]
    if urn.startswith("urn:li:dataJob:") and half and name == f"{half}.{half}":
        # Spark names a job after its flow.
        name = half
    return re.sub("%2C|%28|%29", lambda match: unquote(match.group()), name)


def page_url(frontend: str, urn: str) -> str:
    return f"{frontend.rstrip('/')}/{ASSET_TYPES[entity_type(urn)][1]}/{quote(urn, safe='')}"


@lru_cache(maxsize=4096)
def column_name(path: str) -> str:
    """One spelling for a column: v2 field paths lose their annotations, and case is folded as warehouses do."""
    if path.startswith("[version=2.0]"):
        path = re.sub(r"\[[^\]]*\]\.?", "", path).rstrip(".")
    return unquote(path).casefold()


def split_field(field_urn: str) -> tuple[str, str] | None:
    """The dataset and column of a schemaField URN."""
    # A fast path: column lineage has these by the hundred thousand, and few have parentheses in their names.
    head, comma, tail = field_urn.removeprefix("urn:li:schemaField:(").partition("),")
    if comma and head.count("(") == 1 and head.startswith("urn:li:") and tail.endswith(")"):
        return head + ")", column_name(tail[:-1])
    urn = parse_urn(field_urn)
    if urn is None or urn.type != "schemaField" or len(urn.parts) < 2:
        return None
    return urn.parts[0], column_name(",".join(urn.parts[1:]))


def names(urns: Sequence[str], most: int = 3, *, titles: Mapping[str, str] | None = None) -> str:
    titles = titles or {}
    listed = ", ".join(titles.get(urn) or name_of(urn) for urn in urns[:most])
    return listed if len(urns) <= most else f"{listed} and {len(urns) - most} more"


def group_of(model: str, name: str) -> str:
    """The URN of the registered model `name`, on the platform and in the environment of its version `model`."""
    parsed = parse_urn(model)
    env = parsed.parts[-1] if parsed else "PROD"
    return f"urn:li:mlModelGroup:({PLATFORM}{platform_of(model)},{encode_name(name)},{env})"
