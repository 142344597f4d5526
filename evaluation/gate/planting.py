"""A change being planted: the pipeline before and after it, and the verdict expected for each model."""

import copy
from collections.abc import Callable, Iterable
from random import Random
from typing import Literal, TypeVar

from msgspec import Struct

from evaluation.gate.pipeline import Column, Model, Pipeline, Place, Table
from lineage.core.observations import Held

T = TypeVar("T")
Verdict = Literal["clear", "warn", "block"]


class UnsuitablePipeline(Exception):
    """The pipeline has no place for the change, so another is drawn."""


class Expected(Struct, frozen=True):
    """A verdict, and the finding that justifies it. Stored: add fields only with a default."""

    verdict: Verdict = "clear"
    kind: str = ""
    # Empty where the design does not say on which asset the finding lies.
    asset: str = ""
    column: str | None = None


class Planting:
    """A change is aimed at the first model. The `expect` methods also work out what it means for the second."""

    def __init__(self, rng: Random, before: Pipeline) -> None:
        self.rng = rng
        self.before = before
        self.after = copy.deepcopy(before)
        self.key = {model.name: Expected() for model in before.models}
        self.holds: list[Held] = []
        self.drift_blocks = False
        self.read = before.reads(before.models[0])
        self.upstream = [self.after.tables[table.name] for table in before.upstream(before.models[0])]

    def pick(self, options: Iterable[T]) -> T:
        if not (listed := list(options)):
            raise UnsuitablePipeline
        return self.rng.choice(listed)

    def place(self, fits: Callable[[Table, Column], object] = lambda *_: True, *, read: bool = True) -> Place:
        """A column upstream of the first model, which it reads or provably does not."""
        return self.pick(
            Place(table.name, column.name)
            for table in self.upstream
            for column in table.columns
            if ((table.name, column.name) in self.read) == read and fits(table, column)
        )

    def expect_on_column(self, verdict: Verdict, kind: str, place: Place) -> None:
        expected = Expected(verdict, kind, self.before.tables[place.table].urn, place.column)
        self.expect(expected, lambda model: place in self.before.reads(model))

    def expect_on_table(self, verdict: Verdict, kind: str, table: Table) -> None:
        self.expect(Expected(verdict, kind, table.urn), lambda model: self.is_upstream(table.name, model))

    def expect_for_first_model(self, expected: Expected) -> None:
        self.key[self.before.models[0].name] = expected

    def expect(self, expected: Expected, concerns: Callable[[Model], bool]) -> None:
        self.key |= {model.name: expected for model in self.before.models if concerns(model)}

    def is_upstream(self, table: str, model: Model) -> bool:
        return any(upstream.name == table for upstream in self.before.upstream(model))
