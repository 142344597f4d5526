"""Sending an estate to a catalog as ingestion would: through the SDK's classes and its REST emitter."""

import copy
from collections.abc import Iterable
from contextlib import closing

from datahub.emitter.mcp import MetadataChangeProposalWrapper
from datahub.emitter.rest_emitter import DataHubRestEmitter, EmitMode

from evaluation.estate.records import Record


def emit(records: Iterable[Record], url: str, token: str = "", *, actor: str = "") -> None:
    """A catalog without authentication takes `actor` for the writer."""
    proposals = [MetadataChangeProposalWrapper.from_obj(copy.deepcopy(record)) for record in records]
    headers = {"X-DataHub-Actor": actor} if actor else None
    emitter = DataHubRestEmitter(url, token=token or None, extra_headers=headers, openapi_ingestion=False)
    with closing(emitter):
        emitter.emit_mcps(proposals, emit_mode=EmitMode.SYNC_PRIMARY)
