"""Loads the records of metadata files: change proposals, patches and the older snapshots."""

import gc
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from evaluation.sandbox.errors import BadArgument, Invalid, Refusal, SandboxError
from evaluation.sandbox.model import urns
from evaluation.sandbox.model.proposals import Envelope, Proposal, Stamp, payload, propose, snapshot_aspects
from evaluation.sandbox.model.registry import ASPECTS
from evaluation.sandbox.model.release import NEWER_ENTITIES, SYSTEM_ACTOR
from evaluation.sandbox.model.values import Json, from_avro
from evaluation.sandbox.store.catalog import Catalog
from evaluation.sandbox.store.properties import UndefinedProperties
from evaluation.sandbox.store.transaction import checked, plan_changes

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.]*")


class LoadReport(msgspec.Struct, frozen=True):
    """Counts of aspects. A snapshot counts once for each aspect in it."""

    loaded: int
    entities: int
    # Unknown to the SDK, by name.
    skipped: dict[str, int]
    # Known to the SDK, but refused by DataHub 1.6: not an aspect of that entity, or values of undefined properties.
    unsupported: dict[str, int]
    # Files left out because the state file already holds them.
    already_loaded: tuple[Path, ...] = ()


class Deletion(msgspec.Struct, frozen=True):
    urn: str
    aspect: str | None


class Loader:
    """Every record is validated before the first is written, so a malformed file changes nothing."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._now = catalog.now()
        self._skipped: Counter[str] = Counter()
        self._unsupported: Counter[str] = Counter()

    def load(self, records: Iterable[tuple[object, Any]]) -> LoadReport:
        """Each record comes with its place, for error messages."""
        with _no_garbage_collection():
            steps = []
            for place, record in records:
                try:
                    steps += [(place, step) for step in self._read(record)]
                except (Refusal, msgspec.ValidationError, RecursionError) as error:
                    raise _error_at(place, error) from error
            # Structured properties are defined first, because their values may be in an earlier file.
            steps.sort(key=lambda step: not step[1].urn.startswith("urn:li:structuredProperty:"))
            try:
                written = [step.urn for place, step in steps if self._write(place, step)]
            finally:
                self._catalog.settle()
        return LoadReport(
            loaded=len(written),
            entities=len(set(written)),
            skipped=dict(self._skipped.most_common()),
            unsupported=dict(self._unsupported.most_common()),
        )

    def _read(self, record: Any) -> Iterator[Proposal | Deletion]:
        if not isinstance(record, dict) or not ("entityType" in record or "proposedSnapshot" in record):
            raise BadArgument("expected a change proposal (with entityType) or a snapshot (with proposedSnapshot)")
        if "proposedSnapshot" in record:
            return self._read_snapshot(record)
        return self._read_proposal(msgspec.convert(record, Envelope))

    def _read_snapshot(self, record: Json) -> Iterator[Proposal]:
        system = msgspec.convert(record.get("systemMetadata"), Json | None)
        for urn, name, value in snapshot_aspects(record["proposedSnapshot"]):
            if self._is_supported(urn, name):
                yield _validated(propose(urn, name, value, self._stamp(system), system=system))

    def _read_proposal(self, envelope: Envelope) -> Iterator[Proposal | Deletion]:
        urn = envelope.urn()
        system = envelope.systemMetadata
        if envelope.changeType == "DELETE":
            is_key = envelope.aspectName in (None, urns.valid_entity(urn).key.name)
            yield Deletion(urn, None if is_key else envelope.aspectName)
        elif not envelope.aspectName:
            raise BadArgument("the proposal has no aspectName")
        elif self._is_supported(urn, envelope.aspectName):
            proposal = propose(
                urn,
                envelope.aspectName,
                payload(envelope.aspect),
                self._stamp(system),
                change=envelope.changeType,
                system=system,
                headers=envelope.headers,
                entity_type=envelope.entityType,
            )
            yield _validated(proposal)

    def _is_supported(self, urn: str, name: str) -> bool:
        if name not in ASPECTS:
            if not NAME.fullmatch(name):
                raise BadArgument(f"{name!a} is not the name of an aspect")
            self._skipped[name] += 1
            return False
        try:
            entity = urns.valid_entity(urn)
        except BadArgument:
            if urns.parse(urn)[0] not in NEWER_ENTITIES:
                raise
        else:
            if name in entity.aspects:
                return True
        self._unsupported[name] += 1
        return False

    def _stamp(self, system: Json | None) -> Stamp:
        """A record was written when it was last observed, and by whoever it says modified it."""
        if not system:
            return Stamp(self._now, SYSTEM_ACTOR)
        modified = system.get("aspectModified")
        actor = modified.get("actor", SYSTEM_ACTOR) if isinstance(modified, dict) else SYSTEM_ACTOR
        observed = system.get("lastObserved") or self._now
        return Stamp(int(observed) if isinstance(observed, float) and observed.is_integer() else observed, actor)

    def _write(self, place: object, step: Proposal | Deletion) -> bool:
        catalog = self._catalog
        try:
            if isinstance(step, Proposal):
                catalog.commit(plan_changes(catalog.primary, (step,)))
            elif step.aspect is None:
                catalog.delete_entity(step.urn)
            else:
                catalog.delete_aspect(step.urn, step.aspect)
        except UndefinedProperties:
            self._unsupported["structuredProperties"] += 1
            return False
        except Refusal as error:
            raise _error_at(place, error) from error
        return True


def _validated(proposal: Proposal) -> Proposal:
    """If the value is invalid as it is, it may be in the SDK's Avro spelling, so that is tried too."""
    try:
        return checked(proposal)
    except Invalid:
        return checked(replace(proposal, value=from_avro(proposal.value)))


def _error_at(place: object, error: Exception) -> SandboxError:
    where = f"Record {place}" if isinstance(place, int) else place
    return SandboxError(f"{where}: {' '.join(str(error).split()).rstrip('.')}.")


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Loading makes millions of containers and no cycles, so the collector would only rescan them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
