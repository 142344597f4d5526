"""The topic PlatformEvent_v1, and what DataHub's hook puts on it for assertion runs and schemas."""

import json
from collections import deque
from collections.abc import Iterator
from itertools import islice

from evaluation.sandbox.model.urns import field_urn
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.store.statefile import StateFile
from evaluation.sandbox.store.transaction import Change

RETAINED_EVENTS = 10_000
# A category, an operation and the parameters.
Difference = tuple[str, str, Json]


class Topic:
    """One partition. An event is its offset, its time and its JSON."""

    def __init__(self, state: StateFile | None) -> None:
        self._state = state
        self._events: deque[tuple[int, int, str]] = deque(state.events() if state else (), RETAINED_EVENTS)
        self._start_when_empty = 0

    @property
    def start(self) -> int:
        return self._events[0][0] if self._events else self._start_when_empty

    @property
    def end(self) -> int:
        return self.start + len(self._events)

    def offset_at(self, time: int) -> int:
        """With no event since then, DataHub goes back to the beginning."""
        return next((offset for offset, at, _ in self._events if at >= time), self.start)

    def read(self, offset: int, limit: int) -> list[tuple[int, int, str]]:
        """From an offset that the topic does not have, Kafka silently skips to the end."""
        if not self.start <= offset < self.end:
            return []
        first = offset - self.start
        return list(islice(self._events, first, first + limit))

    def expire(self) -> None:
        """Drops every event, as Kafka does when its retention has passed. Offsets go on from where they were."""
        self._start_when_empty = self.end
        self._events.clear()

    def announce(self, change: Change) -> None:
        proposal = change.proposal
        for category, operation, parameters in _differences(change):
            payload = {
                "entityType": proposal.entity.name,
                "entityUrn": proposal.urn,
                "category": category,
                "operation": operation,
                **({"modifier": parameters["fieldUrn"]} if "fieldUrn" in parameters else {}),
                "parameters": parameters,
                "auditStamp": proposal.stamp.as_json(),
                "version": 0,
            }
            # The payload is bytes, which Avro's JSON encoder writes as one character each.
            value = json.dumps(payload, ensure_ascii=False).encode().decode("latin-1")
            event = {
                "header": {"timestampMillis": proposal.stamp.time},
                "name": "entityChangeEvent",
                "payload": {"value": value, "contentType": "application/json"},
            }
            self._events.append((self.end, proposal.stamp.time, json.dumps(event, ensure_ascii=False)))
            if self._state is not None:
                self._state.put_event(*self._events[-1], keep_from=self.start)


def is_announced(change: Change) -> bool:
    return change.proposal.aspect.name in ("assertionRunEvent", "schemaMetadata") and not change.is_no_op


def _differences(change: Change) -> Iterator[Difference]:
    value = change.row.value
    if change.proposal.aspect.name == "schemaMetadata":
        yield from _schema_differences(change.proposal.urn, change.previous.value if change.previous else {}, value)
    elif value["status"] == "COMPLETE":
        result = {"assertionResult": value["result"]["type"]} if "result" in value else {}
        yield (
            "RUN",
            "COMPLETED",
            {"asserteeUrn": value["asserteeUrn"], **result, "runId": value["runId"], "runResult": "COMPLETE"},
        )


def _schema_differences(urn: str, before: Json, after: Json) -> Iterator[Difference]:
    new = _fields_by_path(after)
    old = _fields_by_path(before)
    added = [new[path] for path in sorted(new.keys() - old.keys())]
    for path, field in sorted(old.items()):
        if path in new:
            if field["nativeDataType"] != new[path]["nativeDataType"]:
                yield _field_difference(urn, "MODIFY", field, "TYPE_CHANGE")
        elif renamed := next((other for other in added if _rename_key(other) == _rename_key(field)), None):
            added.remove(renamed)
            yield _field_difference(urn, "MODIFY", field, "RENAME")
        else:
            yield _field_difference(urn, "REMOVE", field)
    for field in added:
        yield _field_difference(urn, "ADD", field)
    for path in sorted(set(before.get("primaryKeys", ())) ^ set(after.get("primaryKeys", ()))):
        yield _field_difference(urn, "MODIFY", {"fieldPath": path})


def _fields_by_path(schema: Json) -> dict[str, Json]:
    return {field["fieldPath"]: field for field in schema.get("fields", ())}


def _field_difference(urn: str, operation: str, field: Json, category: str = "OTHER") -> Difference:
    path = field["fieldPath"]
    parameters = {
        "fieldPath": path,
        "fieldUrn": field_urn(urn, path),
        "nullable": field.get("nullable", False),
        "modificationCategory": category,
    }
    return "TECHNICAL_SCHEMA", operation, parameters


def _rename_key(field: Json) -> tuple[str, str, str | None]:
    """A removed field and an added one count as a rename if they have the same key."""
    return field["nativeDataType"], field["fieldPath"].rpartition(".")[0], field.get("description")
