"""A project's benchmark.yml: its calendar, where faults can be planted, and what can be asked."""

from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

FOLDER = Path(__file__).parent / "projects"


class Source(Struct, frozen=True, forbid_unknown_fields=True):
    # `sparse` is a feed of a few rows a day, `entities` a dimension that grows, `lookup` one that is reloaded whole.
    role: Literal["events", "sparse", "entities", "lookup"]
    # A column, or an expression where the key has several.
    key: str
    time: str = ""
    date: str = ""
    amounts: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    segments: tuple[str, ...] = ()
    # By column, the values that the SQL relies on, each with what it could be renamed to.
    categories: dict[str, dict[str, str]] = {}


class Mart(Struct, frozen=True, forbid_unknown_fields=True):
    day: str = ""
    by: tuple[str, ...] = ()
    totals: tuple[str, ...] = ()
    # Measures that cannot be added up over days.
    ratios: tuple[str, ...] = ()


class Edit(Struct, frozen=True, forbid_unknown_fields=True):
    model: str
    old: str
    new: str


class NewCategory(Struct, frozen=True, forbid_unknown_fields=True):
    source: str
    column: str
    old: str
    new: str


class Business(Struct, frozen=True, forbid_unknown_fields=True):
    sources: dict[str, Source]
    # By incremental model, the column that dates its rows.
    incremental_days: dict[str, str]
    marts: dict[str, Mart]
    new_categories: tuple[NewCategory, ...]
    edits: dict[str, tuple[Edit, ...]]
    hourly: bool = False
    tpch: bool = False
    # Demand, as a multiple of an ordinary day's. Monday comes first.
    weekdays: tuple[float, ...] = (1, 1, 1, 1, 1, 1, 1)
    holiday: float = 1
    month_end: float = 1


@cache
def read_business(project: str) -> Business:
    return msgspec.yaml.decode((FOLDER / project / "benchmark.yml").read_bytes(), type=Business)
