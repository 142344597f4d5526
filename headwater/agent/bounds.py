"""Fits an answer into a model's context, and says what that left out."""

import json
from typing import Annotated, Any

import msgspec
from msgspec import Meta

MAX_CHARACTERS = 24_000
# Limits on the items of each list and the characters of each text, tried in turn until the answer fits.
CAPS = (*((items, 4000) for items in (200, 100, 70, 50, 35, 25, 18, 12, 8, 5, 3, 2)), (1, 1000), (1, 100))
# These lists are the answer itself, so they keep more items than the others.
CONCLUSIONS = ("causes", "findings", "fix_first")
MIN_CONCLUSIONS = 6
CUT_MARK = "… [cut]"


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
        if len(compact(answer)) <= MAX_CHARACTERS:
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
            prefix = f"{field}." if field else ""
            return {name: self.shorten(item, f"{prefix}{name}") for name, item in value.items()}
        if isinstance(value, list | tuple):
            is_conclusion = field.rpartition(".")[2] in CONCLUSIONS and self._items > 1
            limit = max(self._items, MIN_CONCLUSIONS) if is_conclusion else self._items
            self._record_if_cut(field, "items", limit, len(value))
            return [self.shorten(item, f"{field}[]") for item in value[:limit]]
        if isinstance(value, str) and self._record_if_cut(field, "characters", self._characters, len(value)):
            return value[: self._characters] + CUT_MARK
        return value

    def _record_if_cut(self, field: str, unit: str, limit: int, total: int) -> bool:
        if total > limit:
            cut = self.cuts.setdefault(field, Cut(field, unit, 0, 0))
            cut.shown += limit
            cut.total += total
        return total > limit
