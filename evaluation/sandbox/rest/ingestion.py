"""Synchronous and asynchronous writes, and the traces by which a client learns how the latter ended."""

import secrets
from collections.abc import Sequence
from functools import partial

from evaluation.sandbox.access import Caller
from evaluation.sandbox.errors import Refusal
from evaluation.sandbox.model.proposals import Proposal, Stamp
from evaluation.sandbox.model.values import Json
from evaluation.sandbox.store.catalog import Catalog
from evaluation.sandbox.store.events import is_announced
from evaluation.sandbox.store.transaction import Change

TRACE_SECONDS = 3600
# For each (URN, aspect) that has been consumed: why it failed, or None.
Outcomes = dict[tuple[str, str], str | None]


class Ingestion:
    """The writes of one request."""

    def __init__(self, catalog: Catalog, caller: Caller) -> None:
        self.catalog = catalog
        self.caller = caller
        self.stamp = Stamp(catalog.now(), caller.actor)
        self._trace_id = f"{self.stamp.time * 1000:016x}{secrets.token_hex(8)}"

    def trace_header(self) -> dict[str, str]:
        return {"traceparent": f"00-{self._trace_id}-{self._trace_id[16:]}-01"}

    def submit(self, proposals: Sequence[Proposal], *, is_async: bool) -> list[Change]:
        """An asynchronous proposal is acknowledged at once, and may still be refused where nobody sees it."""
        for proposal in proposals:
            self.caller.require_edit(proposal.entity.name, proposal.urn)
        if not is_async:
            return self._write(proposals)
        outcomes = self._outcomes(self._trace_id)
        for proposal in proposals:
            self.catalog.later(partial(self._consume, proposal, outcomes))
        return []

    def delete_entity(self, urn: str) -> int:
        return self.catalog.delete_entity(urn) if self.caller.keeps_writes else 0

    def delete_aspect(self, urn: str, aspect: str) -> int:
        return self.catalog.delete_aspect(urn, aspect) if self.caller.keeps_writes else 0

    def delete_events(self, urn: str, aspect: str, start: int | None, end: int | None) -> int:
        return self.catalog.timeseries.delete(urn, aspect, start, end) if self.caller.keeps_writes else 0

    def trace(self, trace_id: str, asked: dict[str, list[str]], *, only_errors: bool) -> Json:
        outcomes = self._outcomes(trace_id)
        return {
            urn: {name: _status(outcomes, urn, name) for name in names if not only_errors or outcomes.get((urn, name))}
            for urn, names in asked.items()
        }

    def _write(self, proposals: Sequence[Proposal]) -> list[Change]:
        """Unlike what is loaded from files, which is the catalog's past, these are events."""
        changes = self.catalog.write(proposals, keep=self.caller.keeps_writes)
        for change in filter(is_announced, changes if self.caller.keeps_writes else ()):
            self.catalog.later(partial(self.catalog.events.announce, change))
        return changes

    def _outcomes(self, trace_id: str) -> Outcomes:
        return self.catalog.cached(("trace", trace_id), TRACE_SECONDS, Outcomes)[0]

    def _consume(self, proposal: Proposal, outcomes: Outcomes) -> None:
        try:
            self._write([proposal])
            outcomes[proposal.urn, proposal.aspect.name] = None
        except Refusal as refusal:
            outcomes[proposal.urn, proposal.aspect.name] = str(refusal)


def _status(outcomes: Outcomes, urn: str, aspect: str) -> Json:
    if (urn, aspect) not in outcomes:
        storage = {"writeStatus": "PENDING"}
    elif error := outcomes[urn, aspect]:
        storage = {"writeStatus": "ERROR", "writeMessage": error}
    else:
        storage = {"writeStatus": "ACTIVE_STATE"}
    return {"success": storage["writeStatus"] != "ERROR", "primaryStorage": storage, "searchStorage": storage}
