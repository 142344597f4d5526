"""The `limits` section of the policy file."""

from datetime import timedelta
from typing import Annotated

import msgspec
from msgspec import Meta


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A part of the policy file."""


class Limits(Section, frozen=True):
    assets_per_walk: Annotated[int, Meta(ge=1, description="A longer walk stops, and is marked incomplete.")] = 100_000
    catalog_concurrency: Annotated[int, Meta(ge=1, le=32, description="Requests to DataHub at once, per walk.")] = 4
    catalog_timeout: Annotated[timedelta, Meta(description="For one request to DataHub.")] = timedelta(seconds=30)
    probe_concurrency: Annotated[int, Meta(ge=1, le=32, description="Probes at once, per walk.")] = 2
    incidents_per_watch: Annotated[int, Meta(ge=1, description="Further causes wait for its next run.")] = 20
    step_timeout: Annotated[timedelta, Meta(description="A slower recovery step is stopped.")] = timedelta(hours=1)
    probe_timeout: Annotated[timedelta, Meta(description="A slower probe is cancelled.")] = timedelta(seconds=60)
    diagnosis_queries: Annotated[
        int, Meta(ge=0, description="The most warehouse queries in one investigation of rows and SQL.")
    ] = 150
    diagnosis_time: Annotated[timedelta, Meta(description="After this, it starts no more.")] = timedelta(minutes=10)
    diagnosis_bytes: Annotated[
        int, Meta(ge=1, description="Nor after scanning this many bytes, where the warehouse says (BigQuery).")
    ] = 500 * 10**9
    keep_snapshots: Annotated[
        timedelta | None, Meta(description="Older snapshots that nothing still needs are pruned. Default: none is.")
    ] = None
