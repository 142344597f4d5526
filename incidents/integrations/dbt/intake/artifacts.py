"""The parts of dbt's artifacts that we read. Unknown fields are skipped unparsed. It needs no Django."""

import sys
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct
from msgspec.structs import astuple

from incidents.alerts.intake.large_json import decode, spend_memory
from lineage.core.times import millis
from lineage.gateways.dbt.versions import is_fusion

# A field that may hold any JSON is left as text, and is parsed only when it is read and only up to this size.
MAX_FREE_FORM_BYTES = 256 * 1024
NULL = Raw(b"null")
# About what a short string or another small value takes in memory.
BYTES_PER_VALUE = 64
MAX_RESULTS = 200_000
# The edges that may be followed upstream to find the table of a singular test: for one test, and for all together.
MAX_EDGES_PER_WALK = 50_000
MAX_EDGES_WALKED = 5_000_000


class Part(Struct, frozen=True, gc=False):
    def __post_init__(self) -> None:
        spend_memory(BYTES_PER_VALUE + sum(map(sys.getsizeof, astuple(self))))


def _spend_on(texts: tuple[str, ...] | None) -> None:
    spend_memory(sum(map(sys.getsizeof, texts or ())))


def _as_object(raw: Raw) -> dict[str, Any]:
    """Empty if it is too large, or is not an object."""
    value = _parse_free_form(raw) if len(raw) <= MAX_FREE_FORM_BYTES else None
    return value if isinstance(value, dict) else {}


def _is_set(raw: Raw) -> bool:
    return len(raw) > MAX_FREE_FORM_BYTES or bool(_parse_free_form(raw))


def _parse_free_form(raw: Raw) -> object:
    return None if raw is NULL else decode(bytes(raw), object, "A field of dbt's artifacts")


def _require_times(**times: datetime | None) -> None:
    """msgspec takes any number for seconds since 1970, even 20260304 or a spreadsheet's count of days."""
    for name, at in times.items():
        if at and at.year == 1970 and millis(at) != 0:
            raise ValueError(f"{name} is not a time. Use ISO 8601, such as 2026-03-01T06:00:00Z")


class Metadata(Part, frozen=True):
    dbt_schema_version: str
    dbt_version: str | None = None
    adapter_type: str | None = None
    generated_at: datetime | None = None
    invocation_id: str | None = None
    project_name: str | None = None
    # dbt copies the variables that start with DBT_ENV_CUSTOM_ENV_ here.
    env: Raw = NULL

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_times(generated_at=self.generated_at)

    @property
    def variables(self) -> dict[str, Any]:
        return _as_object(self.env)


class Config(Part, frozen=True):
    materialized: str | None = None
    incremental_strategy: str | None = None
    full_refresh: bool | None = None
    where: Raw = NULL

    @property
    def has_filter(self) -> bool:
        return _is_set(self.where)


class Parents(Part, frozen=True):
    nodes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        _spend_on(self.nodes)


class GenericTest(Part, frozen=True):
    name: str = ""
    kwargs: Raw = NULL

    def __post_init__(self) -> None:
        super().__post_init__()
        # A failed test's rule keeps its arguments, such as the accepted values.
        if len(self.kwargs) <= MAX_FREE_FORM_BYTES:
            spend_memory(BYTES_PER_VALUE * bytes(self.kwargs).count(b","))

    @property
    def arguments(self) -> dict[str, Any]:
        return _as_object(self.kwargs)


class Threshold(Part, frozen=True):
    count: int | None = None
    period: str | None = None


class Criteria(Part, frozen=True):
    warn_after: Threshold | None = None
    error_after: Threshold | None = None


class Node(Part, frozen=True):
    name: str = ""
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    identifier: str | None = None
    source_name: str | None = None
    relation_name: str | None = None
    original_file_path: str | None = None
    tags: tuple[str, ...] | None = None
    config: Config | None = None
    depends_on: Parents | None = None
    attached_node: str | None = None
    column_name: str | None = None
    test_metadata: GenericTest | None = None
    freshness: Criteria | None = None
    language: str | None = None
    raw_code: str | None = None
    compiled_code: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _spend_on(self.tags)

    @property
    def table(self) -> str:
        parts = (self.database, self.schema, self.identifier or self.alias or self.name)
        return ".".join(filter(None, parts)) if self.schema else ""

    @property
    def parents(self) -> tuple[str, ...]:
        return self.depends_on.nodes if self.depends_on else ()


class Manifest(Part, frozen=True, gc=True, dict=True):
    metadata: Metadata
    nodes: dict[str, Node] = {}
    sources: dict[str, Node] = {}
    unit_tests: dict[str, Node] | None = None

    def node(self, unique_id: str) -> Node | None:
        return self.nodes.get(unique_id) or self.sources.get(unique_id) or (self.unit_tests or {}).get(unique_id)

    @cached_property
    def edges_per_walk(self) -> int:
        """An equal share, so that a test has the same table whichever other tests ran."""
        nodes = {**self.nodes, **self.sources, **(self.unit_tests or {})}
        walks = 0
        for unique_id, node in nodes.items():
            if unique_id.startswith(("test.", "unit_test.")) and not node.attached_node and len(node.parents) > 1:
                walks += 1
        return min(MAX_EDGES_PER_WALK, MAX_EDGES_WALKED // max(walks, 1))


class Timing(Part, frozen=True):
    started_at: datetime | None = None
    completed_at: datetime | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_times(started_at=self.started_at, completed_at=self.completed_at)


class Batch(Part, frozen=True, array_like=True):
    start: datetime
    end: datetime


class Batches(Part, frozen=True):
    """Of a microbatch model."""

    successful: tuple[Batch, ...] = ()
    failed: tuple[Batch, ...] = ()


class Result(Part, frozen=True):
    unique_id: str
    status: str
    timing: tuple[Timing, ...] | None = None
    message: str | None = None
    failures: int | None = None
    relation_name: str | None = None
    compiled_code: str | None = None
    batch_results: Batches | None = None
    # These two are a source's.
    error: str | int | None = None
    criteria: Criteria | None = None

    @property
    def type(self) -> str:
        return self.unique_id.partition(".")[0]


class Flags(Part, frozen=True):
    which: str | None = None
    target: str | None = None
    full_refresh: bool | None = None
    empty: bool | None = None
    sample: Raw = NULL
    event_time_start: Raw = NULL

    @property
    def is_sampled(self) -> bool:
        return _is_set(self.sample)

    @property
    def has_event_time_start(self) -> bool:
        return _is_set(self.event_time_start)


class Results(Part, frozen=True):
    """run_results.json, or sources.json."""

    metadata: Metadata
    results: Annotated[tuple[Result, ...], Meta(max_length=MAX_RESULTS)]
    args: Flags = Flags()

    @property
    def records_flags(self) -> bool:
        """Whether `args` would show `--empty`, `--sample` and `--event-time-start`. Fusion's leave them out."""
        version = self.metadata.dbt_version
        return bool(version and not is_fusion(version))


class Upload(Part, frozen=True):
    """The body of POST /hooks/dbt/."""

    manifest: Manifest
    run_results: Results | None = None
    sources: Results | None = None
    url: str | None = None
