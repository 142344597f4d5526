"""The `trust` section of the policy file. The rubric itself is fixed, so that a letter means the same everywhere."""

from datetime import timedelta
from typing import Annotated

from msgspec import Meta

from lineage.core.limits import Section


class BatchPolicy(Section, frozen=True):
    """Grading many assets in one job."""

    step: Annotated[int, Meta(ge=1, le=5000, description="Assets that share one reading of the catalog.")] = 250
    pause: Annotated[timedelta, Meta(description="The rest between two steps.")] = timedelta(seconds=2)
    most: Annotated[int, Meta(ge=1, description="A selection of more assets is refused.")] = 20_000


class TrustPolicy(Section, frozen=True):
    sensitive: Annotated[
        tuple[str, ...] | None,
        Meta(description="Tags and glossary terms that make an asset sensitive. Default: signals.sensitive."),
    ] = None
    steward_types: Annotated[
        tuple[str, ...], Meta(description="Ownership types that count as a data steward: a `type` or a `typeUrn`.")
    ] = ("DATA_STEWARD", "urn:li:ownershipType:__system__data_steward")
    batch: BatchPolicy = BatchPolicy()
