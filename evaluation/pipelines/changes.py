"""Something that happens to a pipeline: a fault, or a change that does no harm."""

from msgspec import Struct

from evaluation.pipelines.business import Edit


class Change(Struct, frozen=True, kw_only=True):
    kind: str
    # The source or model that it happens to, as schema.name.
    table: str
    story: str
    onset: int
    # For a source: a SELECT over `sound`, its versions in the world, that gives the versions that arrive instead.
    rows: str = ""
    # For a source: a column's old and new name.
    renamed: tuple[str, str] | None = None
    edit: Edit | None = None
    # For an incremental model: the condition of the rows that it loses.
    hole: str = ""
    # For a partial loss: how many rows went, in standard deviations of the count that chance alone gives.
    deviations: float | None = None

    @property
    def stops_builds(self) -> bool:
        return self.kind in ("not_rebuilt", "renamed_column")
