"""Versioned aspects: what DataHub keeps in its SQL database. Reads here never lag."""

from collections.abc import Mapping

from evaluation.sandbox.model import urns
from evaluation.sandbox.model.registry import entity_named
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.store.rows import Row
from evaluation.sandbox.store.statefile import StateFile

RETAINED_VERSIONS = 20
NO_HISTORY = frozenset(("dataHubExecutionRequestResult",))
NOTHING: Mapping[str, Row] = {}


class PrimaryStore:
    def __init__(self, state: StateFile | None) -> None:
        self._state = state
        self._current: dict[str, dict[str, Row]] = {}
        self._history: dict[tuple[str, str], list[Row]] = {}

    def rows(self, urn: str) -> Mapping[str, Row]:
        return self._current.get(urn, NOTHING)

    def value(self, urn: str, aspect: str) -> Json | None:
        row = self.rows(urn).get(aspect)
        return None if row is None else row.value

    def history(self, urn: str, aspect: str) -> list[Row]:
        """The retained versions before the current one, oldest first."""
        return self._history.get((urn, aspect), [])

    def older(self, urn: str, aspect: str, version: int) -> Row | None:
        return next((row for row in self.history(urn, aspect) if row.version == version), None)

    def exists(self, urn: str) -> bool:
        """True of a soft-deleted entity too, and false of one that is only referred to."""
        return urn in self._current and entity_named(urns.type_of(urn)).key.name in self._current[urn]

    def is_live(self, urn: str) -> bool:
        return self.exists(urn) and not (self.value(urn, "status") or {}).get("removed")

    def restore(self, urn: str, aspect: str, row: Row) -> Row | None:
        """Makes the row current, and returns the one that this pushed out of the history."""
        rows = self._current.setdefault(urn, {})
        previous = rows.get(aspect)
        rows[aspect] = row
        if previous is None or previous.version == row.version:
            return None
        history = self._history.setdefault((urn, aspect), [])
        history.append(previous)
        return history.pop(0) if len(history) >= RETAINED_VERSIONS or aspect in NO_HISTORY else None

    def put(self, urn: str, aspect: str, row: Row) -> None:
        expired = self.restore(urn, aspect, row)
        if self._state is not None:
            self._state.put(urn, aspect, row.version, row)
            if expired is not None:
                self._state.drop(urn, aspect, expired.version)

    def delete(self, urn: str, aspect: str) -> int:
        """Removes every version, and says how many there were."""
        if aspect not in self.rows(urn):
            return 0
        removed = [*self._history.pop((urn, aspect), []), self._current[urn].pop(aspect)]
        if not self._current[urn]:
            del self._current[urn]
        if self._state is not None:
            for row in removed:
                self._state.drop(urn, aspect, row.version)
        return len(removed)
