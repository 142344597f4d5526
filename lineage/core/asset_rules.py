"""The `assets` section of the policy file: what people declare about particular tables."""

from collections.abc import Iterable
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from lineage.core.kinds import Kind
from lineage.core.limits import Section
from lineage.core.snapshot import Asset
from lineage.core.urns import name_of


class Range(Section, frozen=True):
    min: float | None = None
    max: float | None = None

    def __post_init__(self) -> None:
        if self.min is None and self.max is None:
            raise ValueError("give a min, a max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")


class Check(Section, frozen=True):
    """Exactly one test. Only `not_null` fails a null."""

    name: Annotated[str, Meta(description="How reports call it. Default: the test and its column.")] = ""
    column: Annotated[
        str, Meta(description="Needed by all tests but `sql`, where it says which column is at stake.")
    ] = ""
    range: Annotated[Range | None, Meta(description="Values lie within these bounds, which are included.")] = None
    not_null: bool = False
    accepted_values: tuple[str, ...] = ()
    unique: bool = False
    sql: Annotated[str, Meta(description="A condition that every row must meet, such as `end_at >= start_at`.")] = ""

    def __post_init__(self) -> None:
        if len(self._tests()) != 1:
            raise ValueError("a check has exactly one of range, not_null, accepted_values, unique and sql")
        if not (self.column or self.sql):
            raise ValueError("this check needs a column")

    def _tests(self) -> list[str]:
        return [test for test in ("range", "not_null", "accepted_values", "unique", "sql") if getattr(self, test)]

    @property
    def label(self) -> str:
        return self.name or self.sql or f"{self._tests()[0]}({self.column})"

    @property
    def tests(self) -> Kind:
        """The kind of fault that it catches."""
        if self.not_null:
            return Kind.NULL_RATE
        return Kind.DISTRIBUTION if self.column else Kind.ASSERTION_FAILED


class AssetRule(Section, frozen=True):
    match: Annotated[str, Meta(min_length=1, description="A URN, dbt id or table name. `*` stands for any text.")]
    sla: Annotated[timedelta | None, Meta(description="The oldest that its newest data may be.")] = None
    time_column: Annotated[str, Meta(description="Dates its rows. Default: inferred.")] = ""
    grain: Annotated[timedelta | None, Meta(description="How far it may lag its ancestors. Default: inferred.")] = None
    partition_filter: Annotated[str, Meta(description="A SQL condition that limits what a probe scans.")] = ""
    distinct_columns: Annotated[tuple[str, ...], Meta(description="Probes count these columns' distinct values.")] = ()
    may_be_empty: Annotated[bool | None, Meta(description="Having no rows is normal for it.")] = None
    critical: Annotated[bool | None, Meta(description="Its rank in a blast radius. Default: by its tags.")] = None
    probe: Annotated[bool | None, Meta(description="False keeps probes away from it.")] = None
    checks: tuple[Check, ...] = ()
    build: Annotated[
        Literal["full", "incremental", "live"] | None,
        Meta(description="Whether each run replaces all its rows, adds to them, or it stores none. Default: inferred."),
    ] = None

    def matches(self, asset: Asset) -> bool:
        """A table name matches whole parts from the end, so `orders` is neither `stg_orders` nor `orders_v2`."""
        pattern = self.match.casefold().replace("[", "[[]")
        ids = (name.casefold() for name in (*asset.urns, asset.dbt_id) if name)
        if any(fnmatchcase(name, pattern) for name in ids):
            return True
        table_names = (f".{name_of(urn).casefold()}" for urn in asset.urns)
        return any(fnmatchcase(name, f"*.{pattern}") for name in table_names)


NO_RULE = AssetRule("*")


def rule_for(rules: Iterable[AssetRule], asset: Asset) -> AssetRule:
    """All the rules that match, as one: checks add up, and of other keys the last one set wins."""
    merged = NO_RULE
    for rule in rules:
        if rule.matches(asset):
            declared = {
                key: value for key, value in msgspec.structs.asdict(rule).items() if value != getattr(NO_RULE, key)
            }
            merged = msgspec.structs.replace(merged, **{**declared, "checks": (*merged.checks, *rule.checks)})
    return merged
