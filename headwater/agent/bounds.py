"""Fits an answer into a model's context, and says what that left out."""

import json
from typing import Annotated, Any

import msgspec
from msgspec import Meta

MOST_CHARACTERS = 24_000
# Items a list and characters a text, tried in turn.
CAPS = (*((items, 4000) for items in (200, 100, 70, 50, 35, 25, 18, 12, 8, 5, 3, 2)), (1, 1000), (1, 100))
# These are the answer itself, so their details go first.
CONCLUSIONS = ("causes", "findings", "fix_first")
FEWEST_CONCLUSIONS = 6
MARK = "… [cut]"


class Cut(msgspec.Struct):
    field: Annotated[str, Meta(description="`[]` stands for each item of a list.")]
    unit: Annotated[str, Meta(description="`items` or `characters`.")]
    shown: int
    total: int


class Cuts(msgspec.Struct):
    """Present only if the answer was shortened. What is not shown must not be taken to be absent."""

    message: str
    fields: list[Cut]


def compact(document: object) -> str:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":"))


def bounded(document: dict[str, Any], whole: str) -> dict[str, Any]:
    """Keeps the start of each list, where engines put what matters most. `whole` says where the rest is."""
    answer = document
    for items, characters in CAPS:
        if len(compact(answer)) <= MOST_CHARACTERS:
            break
        cutter = _Cutter(items, characters)
        answer = cutter.shorten(document, "")
        if cutter.cuts:
            message = f"This answer was cut to fit, so do not read its lists as complete. {whole}"
            answer = {"cut": msgspec.to_builtins(Cuts(message, list(cutter.cuts.values()))), **answer}
    return answer


class _Cutter:
    def __init__(self, items: int, characters: int) -> None:
        self._items = items
        self._characters = characters
        self.cuts: dict[str, Cut] = {}

    def shorten(self, value: Any, field: str) -> Any:
        if isinstance(value, dict):
            return {name: self.shorten(one, f"{field}.{name}" if field else name) for name, one in value.items()}
        if isinstance(value, list | tuple):
            spared = field.rpartition(".")[2] in CONCLUSIONS and self._items > 1
            most = max(self._items, FEWEST_CONCLUSIONS) if spared else self._items
            self._count(field, "items", most, len(value))
            return [self.shorten(one, f"{field}[]") for one in value[:most]]
        if isinstance(value, str) and self._count(field, "characters", self._characters, len(value)):
            return value[: self._characters] + MARK
        return value

    def _count(self, field: str, unit: str, most: int, total: int) -> bool:
        if total > most:
            cut = self.cuts.setdefault(field, Cut(field, unit, 0, 0))
            cut.shown, cut.total = cut.shown + most, cut.total + total
        return total > most
