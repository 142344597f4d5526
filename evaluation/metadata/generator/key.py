"""A case has two halves: the scenario, for the catalog and the engine, and the key, for the grader alone."""

from typing import Literal

from msgspec import Struct

from evaluation.estate.records import Record
from evaluation.metadata.generator.recipe import Recipe
from lineage.core.kinds import Kind


class Question(Struct, frozen=True):
    asset: str
    column: str | None
    at: int


class Scenario(Struct, frozen=True):
    question: Question
    records: list[Record]


class Planted(Struct, frozen=True):
    asset: str
    kind: Kind
    column: str | None
    onset: str


class Unrelated(Struct, frozen=True):
    asset: str
    kind: Kind
    # Why it explains no symptom.
    reason: str


class Key(Struct, frozen=True):
    recipe: Recipe
    verdict: Literal["cause_found", "healthy", "inconclusive"]
    causes: tuple[Planted, ...]
    unrelated: tuple[Unrelated, ...]
    story: tuple[str, ...]


class Case(Struct, frozen=True):
    scenario: Scenario
    key: Key
