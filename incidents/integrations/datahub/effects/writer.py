"""Sending aspects to DataHub."""

import json
import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import groupby
from typing import Self

from datahub.emitter.rest_emitter import EmitMode
from datahub.metadata.schema_classes import GenericAspectClass, MetadataChangeProposalClass
from msgspec.structs import replace

from approvals.work import TransientError
from incidents.policy.environment import setting
from lineage.core.errors import CatalogError
from lineage.core.limits import Limits
from lineage.core.urns import entity_type
from lineage.gateways.datahub.client import Catalog, Json, Rejected, connect, translate_errors
from lineage.gateways.datahub.graph.entities import read_entities
from lineage.gateways.datahub.settings import CatalogSettings

ABSENT = "-1"


def pointer(*steps: str) -> str:
    """The path of a patch's operation."""
    return "".join("/" + step.replace("~", "~0").replace("/", "~1") for step in steps)


class Writer:
    """Aspects go as plain JSON, because the SDK's classes add fields that an older server refuses."""

    def __init__(self, limits: Limits) -> None:
        reading = CatalogSettings.for_reading()
        self.settings = replace(reading, token=setting("DATAHUB_WRITE_TOKEN") or reading.token)
        self.catalog = Catalog(self.settings, limits)
        # The executor repeats a send, and only after reading back.
        self.graph = connect(self.settings, limits, retries=0)
        self._deadline = 0.0
        # Those that DataHub is known to have.
        self.known_tags: set[str] = set()

    def allow(self, time_left: timedelta) -> Self:
        """No write starts later than this, so the lease on its target need not outlast every read before it."""
        self._deadline = time.monotonic() + time_left.total_seconds()
        return self

    def require_time(self, needed: timedelta = timedelta(0)) -> None:
        if time.monotonic() + needed.total_seconds() > self._deadline:
            raise TransientError("DataHub was so slow that no time was left to write.")

    def close(self) -> None:
        self.catalog.close()
        self.graph.session.close()

    def require_present(self, urn: str) -> None:
        """Raises if the entity is gone, because writing any aspect to its URN would create it again."""
        if read_entities(self.catalog, [urn])[urn].presence != "present":
            raise CatalogError(f"{urn} is no longer in DataHub, so nothing was written to it.")

    def read(self, urn: str, aspect: str) -> tuple[Json, str]:
        """The aspect's value, and its version to hand to `put`."""
        stored = self.catalog.aspect(entity_type(urn), urn, aspect)
        if not stored:
            return {}, ABSENT
        return stored["value"], (stored.get("systemMetadata") or {}).get("version") or ""

    def put(self, urn: str, aspect: str, value: Json, version: str = "") -> None:
        """With a version, it is written only if nobody has changed it since."""
        try:
            self._emit([urn], aspect, "UPSERT", value, {"If-Version-Match": version} if version else {})
        except Rejected as error:
            if error.status in (409, 412):
                raise TransientError(f"Someone else changed {urn} at the same moment.") from error
            raise

    def patch(self, urns: Sequence[str], aspect: str, patch: Json) -> None:
        """One request for each type of entity."""
        for _, same_type in groupby(sorted(urns), entity_type):
            self._emit(list(same_type), aspect, "PATCH", patch, {})

    def _emit(self, urns: Sequence[str], aspect: str, change: str, value: Json, headers: Mapping[str, str]) -> None:
        content_type = "application/json-patch+json" if change == "PATCH" else "application/json"
        proposals = [
            MetadataChangeProposalClass(
                entityType=entity_type(urn),
                entityUrn=urn,
                changeType=change,
                aspectName=aspect,
                aspect=GenericAspectClass(json.dumps(value).encode(), content_type),
                headers=dict(headers),
            )
            for urn in urns
        ]
        self.require_time()
        with translate_errors(self.settings):
            self.graph.emit_mcps(proposals, emit_mode=EmitMode.SYNC_PRIMARY)
