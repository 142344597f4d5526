"""A case's question, its answer key, and how it was answered. These are stored: add fields only with a default."""

from typing import Literal

from msgspec import Struct

from evaluation.pipelines.recipes import Recipe
from lineage.core.complaints import Complaint


class Question(Struct, frozen=True):
    asset: str
    column: str | None
    at: str
    complaint: Complaint | None = None


class Planted(Struct, frozen=True):
    # As schema.name, which a table shares with its dbt node.
    table: str
    kind: str
    story: str

    def __str__(self) -> str:
        return f"{self.table}: {self.story}"


class Key(Struct, frozen=True, kw_only=True):
    recipe: Recipe
    causes: tuple[Planted, ...]
    # What else happened, and must not be blamed.
    harmless: tuple[str, ...]
    # The column that was compared with the twin's, even if the question names none, and how far it moved.
    column: str
    move: float
    # Why the evidence cannot decide, or empty if it can.
    undecidable: str = ""


class Blamed(Struct, frozen=True):
    table: str
    kind: str
    is_certain: bool


class PipelineOutcome(Struct, frozen=True, kw_only=True):
    question: Question
    key: Key
    verdict: Literal["cause_found", "healthy", "inconclusive", "error"]
    causes: tuple[Blamed, ...] = ()
    # The diagnosis's summary, or the error.
    summary: str = ""
    queries: int | None = None

    @property
    def planted(self) -> set[str]:
        return {cause.table for cause in self.key.causes}

    @property
    def is_right(self) -> bool:
        """A cause too many is as wrong as one too few."""
        if not self.planted:
            return self.verdict == "healthy"
        return self.verdict == "cause_found" and {cause.table for cause in self.causes} == self.planted
