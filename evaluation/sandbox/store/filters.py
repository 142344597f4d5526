"""Filters, with the case rules of DataHub's index: EQUAL is exact; IEQUAL and the partial matches ignore case."""

import operator
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import msgspec

from evaluation.sandbox.errors import BadArgument, Unhandled

COMPARISONS = {
    "GREATER_THAN": operator.gt,
    "GREATER_THAN_OR_EQUAL_TO": operator.ge,
    "LESS_THAN": operator.lt,
    "LESS_THAN_OR_EQUAL_TO": operator.le,
}
CASELESS: dict[str, Callable[[str, str], bool]] = {
    "IEQUAL": operator.eq,
    "CONTAIN": operator.contains,
    "START_WITH": str.startswith,
    "END_WITH": str.endswith,
}
# IN is in the schema, but the server has no query for it.
CONDITIONS = frozenset(("EQUAL", "EXISTS", "IS_NULL", *COMPARISONS, *CASELESS))


class Criterion(msgspec.Struct, frozen=True, dict=True):
    field: str
    values: Sequence[str] = ()
    condition: str = "EQUAL"
    negated: bool = False

    @property
    def name(self) -> str:
        return self.field.removesuffix(".keyword")

    def holds(self, field_values: Sequence[Any]) -> bool:
        if self.condition in ("EXISTS", "IS_NULL"):
            return (bool(field_values) == (self.condition == "EXISTS")) != self.negated
        return any(self._accepts(value) for value in field_values) != self.negated

    @cached_property
    def _wanted(self) -> frozenset[str]:
        return frozenset(value.strip().lower() if self.condition in CASELESS else value for value in self.values)

    def _accepts(self, value: Any) -> bool:
        if isinstance(value, bool):
            return any((wanted.lower() == "true") == value for wanted in self.values)
        if isinstance(value, int | float):
            compare = COMPARISONS.get(self.condition, operator.eq)
            return any(compare(value, _number(wanted)) for wanted in self.values)
        if self.condition == "EQUAL":
            return str(value) in self._wanted
        if self.condition in COMPARISONS:
            return any(COMPARISONS[self.condition](str(value), wanted) for wanted in self.values)
        lowered = str(value).lower()
        return any(CASELESS[self.condition](lowered, wanted) for wanted in self._wanted)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError as error:
        raise BadArgument(f'For input string: "{text}"') from error


# Any one of the groups, and every criterion in it. No groups means no filter.
Filter = Sequence[Sequence[Criterion]]


def check_conditions(where: Filter) -> None:
    for group in where:
        for criterion in group:
            if criterion.condition not in CONDITIONS:
                raise Unhandled(f"Unsupported condition: {criterion.condition}")


def matches(where: Filter, read: Callable[[str], Sequence[Any]]) -> bool:
    return not where or any(all(criterion.holds(read(criterion.name)) for criterion in group) for group in where)


def narrowed(where: Filter, *criteria: Criterion) -> Filter:
    return [[*group, *criteria] for group in where or [[]]]
