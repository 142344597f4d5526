"""What every change works with: the pipeline before and after it, and the key that it writes."""

import copy
from collections.abc import Callable, Iterable
from random import Random
from typing import Literal, TypeVar

from msgspec import Struct

from evaluation.gate.pipeline import Column, Model, Pipeline, Place, Table
from lineage.core.observations import Held

T = TypeVar("T")
Due = Literal["clear", "warn", "block"]


class Unfit(Exception):
    """The pipeline has no place for the change, so another is drawn."""


class Expected(Struct, frozen=True):
    """A verdict, and the finding that justifies it. Stored: add fields only with a default."""

    verdict: Due = "clear"
    kind: str = ""
    # Empty where the design does not say on which asset the finding lies.
    asset: str = ""
    column: str | None = None


class Planting:
    """A change is aimed at the first model. The same rule then says what it means for the second."""

    def __init__(self, rng: Random, before: Pipeline) -> None:
        self.rng, self.before, self.after = rng, before, copy.deepcopy(before)
        self.key = {model.name: Expected() for model in before.models}
        self.holds: list[Held] = []
        self.drift_blocks = False
        self.read = before.reads(before.models[0])
        self.upstream = [self.after.tables[table.name] for table in before.upstream(before.models[0])]

    def pick(self, options: Iterable[T]) -> T:
        if not (listed := list(options)):
            raise Unfit
        return self.rng.choice(listed)

    def place(self, fits: Callable[[Table, Column], object] = lambda *_: True, *, read: bool = True) -> Place:
        """A column upstream of the first model, which it reads or provably does not."""
        return self.pick(
            (table.name, column.name)
            for table in self.upstream
            for column in table.columns
            if ((table.name, column.name) in self.read) == read and fits(table, column)
        )

    def on_column(self, verdict: Due, kind: str, place: Place) -> None:
        expected = Expected(verdict, kind, self.before.tables[place[0]].urn, place[1])
        self.expect(expected, lambda model: place in self.before.reads(model))

    def on_table(self, verdict: Due, kind: str, table: Table) -> None:
        self.expect(Expected(verdict, kind, table.urn), lambda model: self.is_above(table.name, model))

    def on_first(self, expected: Expected) -> None:
        self.key[self.before.models[0].name] = expected

    def expect(self, expected: Expected, concerns: Callable[[Model], bool]) -> None:
        self.key |= {model.name: expected for model in self.before.models if concerns(model)}

    def is_above(self, table: str, model: Model) -> bool:
        return any(one.name == table for one in self.before.upstream(model))
