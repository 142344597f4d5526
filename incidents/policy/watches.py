"""The `watches` section of the policy file."""

import hashlib
from datetime import timedelta
from typing import Annotated

from msgspec import Meta

from lineage.core.limits import Section


class WatchPolicy(Section, frozen=True):
    """Exactly one of `asset` and `upstream_of`."""

    asset: Annotated[str, Meta(description="Diagnose this asset.")] = ""
    upstream_of: Annotated[
        str, Meta(description="Diagnose this model or other asset, and all that it is made from.")
    ] = ""
    column: Annotated[str, Meta(description="With `asset`: only this column.")] = ""
    every: Annotated[timedelta, Meta(description="The time between runs.")] = timedelta(hours=1)

    def __post_init__(self) -> None:
        if bool(self.asset) == bool(self.upstream_of):
            raise ValueError("a watch has either asset or upstream_of")
        if self.column and not self.asset:
            raise ValueError("column goes with asset")

    @property
    def key(self) -> str:
        """A watch stays the same one when only its schedule changes."""
        return hashlib.sha256(repr((self.asset, self.upstream_of, self.column)).encode()).hexdigest()[:32]

    @property
    def label(self) -> str:
        if self.upstream_of:
            return f"everything upstream of {self.upstream_of}"
        return f"{self.asset} {self.column}".strip()
