"""The write path. A change reaches the primary store at once, and the indexes and hooks through a queue, like Kafka."""

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from evaluation.sandbox.errors import Refusal
from evaluation.sandbox.model import urns
from evaluation.sandbox.model.proposals import Proposal, Stamp, propose
from evaluation.sandbox.model.registry import AspectSpec, EntitySpec
from evaluation.sandbox.model.release import SYSTEM_ACTOR
from evaluation.sandbox.store import hooks
from evaluation.sandbox.store.events import Topic
from evaluation.sandbox.store.graph import GraphIndex
from evaluation.sandbox.store.primary import PrimaryStore
from evaluation.sandbox.store.rows import Row
from evaluation.sandbox.store.search import SearchIndex
from evaluation.sandbox.store.statefile import StateFile
from evaluation.sandbox.store.timeseries import TimeseriesIndex
from evaluation.sandbox.store.transaction import Change, checked, plan_changes

T = TypeVar("T")
MAX_CACHED = 10_000


class Catalog:
    """Not thread-safe: callers hold the sandbox's lock, and end their turn with `settle`."""

    def __init__(self, clock: Callable[[], float], state: StateFile | None) -> None:
        self.clock = clock
        self.state = state
        self.primary = PrimaryStore(state)
        self.graph = GraphIndex()
        self.search = SearchIndex()
        self.timeseries = TimeseriesIndex(state)
        self.events = Topic(state)
        self.lag = 0.0
        self.sibling_hook = True
        self._queue: deque[tuple[float, Callable[[], object]]] = deque()
        self._cache: dict[Hashable, tuple[float, Any]] = {}
        # The latest synchronous update of an aspect, which older changes still in the queue must not undo.
        self._last_indexed_at_once: dict[tuple[str, str], int] = {}
        self._sequence = 0
        if state is not None:
            self._restore(state)

    def now(self) -> int:
        return int(self.clock() * 1000)

    def write(self, proposals: Iterable[Proposal], *, keep: bool = True) -> list[Change]:
        """All of the batch, or none of it."""
        changes = plan_changes(self.primary, [checked(proposal) for proposal in proposals])
        if keep:
            self.commit(changes)
        return changes

    def commit(self, changes: Sequence[Change]) -> None:
        for change in changes:
            proposal = change.proposal
            urn = proposal.urn
            aspect = proposal.aspect
            if not aspect.is_timeseries:
                self.primary.put(urn, aspect.name, change.row)
                # An unchanged aspect is indexed again only if it holds lineage.
                if change.is_no_op and not aspect.has_lineage:
                    continue
            self._send_to_indexes(
                proposal.entity, urn, aspect, change.row, at_once=not self.lag or _is_indexed_at_once(proposal)
            )
            self._queue_hook(change)

    def _queue_hook(self, change: Change) -> None:
        aspect = change.proposal.aspect.name
        is_dataset = change.proposal.entity.name == "dataset"
        if aspect == "incidentInfo":
            self.later(partial(self._run_hook, hooks.incident_writes, change))
        elif aspect == "versionProperties":
            self.later(partial(self._run_hook, hooks.version_writes, change))
        elif self.sibling_hook and is_dataset and aspect in ("upstreamLineage", "subTypes"):
            self.later(partial(self._run_hook, hooks.sibling_writes, change))

    def delete_aspect(self, urn: str, name: str) -> int:
        entity = urns.referenced_entity(urn)
        if count := self.primary.delete(urn, name):
            self._send_to_indexes(entity, urn, entity.aspects[name], None, at_once=not self.lag)
        return count

    def delete_entity(self, urn: str) -> int:
        """A hard delete of the versioned aspects. Timeseries stay."""
        return sum(self.delete_aspect(urn, name) for name in list(self.primary.rows(urn)))

    def later(self, step: Callable[[], object]) -> None:
        self._queue.append((self.clock() + self.lag if self.lag else -math.inf, step))

    def settle(self, *, everything: bool = False) -> None:
        """Runs what has waited long enough, and makes all changes durable."""
        try:
            while self._queue and (everything or self._queue[0][0] <= self.clock()):
                self._queue.popleft()[1]()
            if not self._queue:
                self._last_indexed_at_once.clear()
        finally:
            if self.state is not None:
                self.state.commit()

    def cached(self, key: Hashable, seconds: float, compute: Callable[[], T]) -> tuple[T, bool]:
        """The value, and whether it came from the cache. No write ever evicts it."""
        if (entry := self._cache.get(key)) is not None and self.clock() < entry[0]:
            return entry[1], True
        value = compute()
        if len(self._cache) >= MAX_CACHED:
            del self._cache[next(iter(self._cache))]
        self._cache[key] = self.clock() + seconds, value
        return value, False

    def clear_caches(self) -> None:
        self._cache.clear()

    def _send_to_indexes(
        self, entity: EntitySpec, urn: str, aspect: AspectSpec, row: Row | None, *, at_once: bool
    ) -> None:
        self._sequence += 1
        if not at_once:
            self.later(partial(self._index_late, self._sequence, entity, urn, aspect, row))
            return
        if self._queue and not aspect.is_timeseries:
            self._last_indexed_at_once[urn, aspect.name] = self._sequence
        self._index(entity, urn, aspect, row)

    def _index_late(self, sequence: int, entity: EntitySpec, urn: str, aspect: AspectSpec, row: Row | None) -> None:
        if sequence > self._last_indexed_at_once.get((urn, aspect.name), 0):
            self._index(entity, urn, aspect, row)

    def _index(self, entity: EntitySpec, urn: str, aspect: AspectSpec, row: Row | None) -> None:
        if aspect.is_timeseries and row is not None:
            self.timeseries.put(urn, aspect.name, row)
        else:
            self.graph.put(urn, aspect, row)
        if row is None and aspect is entity.key:
            self.graph.remove_node(urn)
        self.search.put(entity, urn, aspect.name, row.value if row else None)

    def _run_hook(self, hook: Callable[[PrimaryStore, Change], Iterable[hooks.Write]], change: Change) -> None:
        for urn, aspect, value in hook(self.primary, change):
            # A hook's failure is logged on the server, and reaches nobody.
            with suppress(Refusal):
                self.write([propose(urn, aspect, value, Stamp(self.now(), SYSTEM_ACTOR))])

    def _restore(self, state: StateFile) -> None:
        for urn, name, row in state.rows():
            entity = urns.referenced_entity(urn)
            aspect = entity.aspects[name]
            if aspect.is_timeseries:
                self.timeseries.restore(urn, name, row)
            else:
                self.primary.restore(urn, name, row)
                self.graph.put(urn, aspect, row)
            if self.primary.exists(urn):
                self.search.put(entity, urn, name, row.value)


def _is_indexed_at_once(proposal: Proposal) -> bool:
    """The server itself indexes what the UI writes, and what a client asks it to."""
    from_ui = proposal.system.get("properties", {}).get("appSource") == "ui"
    return bool(from_ui) or (proposal.header("x-datahub-sync-index-update") or "").lower() == "true"
